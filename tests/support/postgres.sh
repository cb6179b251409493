#!/usr/bin/env bash
# Usage: postgres.sh TEMPLATE FOLDER PORT [OPTION...]
#
# Becomes a PostgreSQL server on loopback, with its files in FOLDER, which it fills if it is empty.
# TEMPLATE is where a new cluster is kept between runs, as copying one is quicker than making one.
set -euo pipefail

programs=$(find /usr/lib/postgresql/*/bin -name postgres -printf '%h\n' | sort --version-sort | tail -1)
template=$1-$(basename "$(dirname "$programs")")-$EUID
folder=$2
port=$3
shift 3

# PostgreSQL refuses to run as root.
unprivileged=(setpriv --pdeathsig QUIT)
if ((EUID == 0)); then
  chown nobody "$folder"
  unprivileged+=(--reuid nobody --regid nogroup --clear-groups)
fi
cd "$folder"

if [[ ! -d data ]]; then
  exec 3>"$template.lock"
  flock 3
  if [[ -d $template ]]; then
    cp --archive "$template" data
  else
    echo open-sesame >password
    chmod 644 password
    "${unprivileged[@]}" "$programs/initdb" data --username postgres --pwfile password \
      --auth scram-sha-256 --no-locale --no-sync >&2
    cp --archive --no-target-directory data "$template.new"
    mv "$template.new" "$template"
  fi
  exec 3>&-
fi
exec "${unprivileged[@]}" "$programs/postgres" -D data -h 127.0.0.1 -p "$port" -k '' "$@"
