#!/bin/sh
# Runs a command in a new network namespace that has loopback and nothing else.
# Some peers listen on every interface or look for a cloud host when they start.
exec unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh "$@"
