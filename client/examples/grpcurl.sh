#!/usr/bin/env bash
# Takes one AdaDelta step with grpcurl, which learns the protocol from the server by reflection.
# Usage: grpcurl.sh [ADDRESS]
set -euo pipefail

address=${1:-127.0.0.1:50051}
session=grpcurl-$$-$RANDOM

call() {
  grpcurl -plaintext -d "{\"session_id\": \"$session\" ${2:+, $2}}" \
    "$address" "stepwell.v1.SessionService/$1"
}

call CreateSession '"optimizer": {"adadelta": {"rho": 0.9}},
                    "parameters": [{"name": "x", "values": [0, 0]}]'
call Step '"gradients": [{"name": "x", "values": [-4, -6]}]'
call ReadSession '"contents": "CONTENTS_STATE"'
call DeleteSession
