#!/usr/bin/env bash
# Fills the folder ROOT with these programs and the libraries that they load, all stripped.
# Usage: gather.sh ROOT PROGRAM...
set -euo pipefail
root=$1
shift

libraries=$(ldd "$@")
if grep 'not found' <<<"$libraries"; then exit 1; fi

install -D --strip --target-directory "$root/usr/bin" "$@"
# Each library keeps its path, so the loader chooses between Debian's and conda-forge's as it did.
grep --only-matching --perl-regexp '/\S+(?= \(0x)' <<<"$libraries" | sort --unique |
  while read -r library; do
    install -D --strip "$library" "$root$library"
  done
