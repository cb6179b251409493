#!/usr/bin/env bash
# Builds docker/Dockerfile as the image "stepwell", without a container engine or an image registry.
# Usage, as root: build.sh [FLAG OF buildah build...]
set -euo pipefail
cd "$(dirname "$0")/../.."
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # The OCI format has no health check.

# Makes the image NAME from a folder that FILL fills, unless there is one.
stand_in() {
  local name=$1 fill=$2 container
  buildah inspect --type image "$name" &>/dev/null && return
  container=$(buildah from scratch)
  "$fill" "$(buildah mount "$container")"
  buildah commit --quiet --rm "$container" "$name"
}

debian() {
  debootstrap --variant=minbase bookworm "$1"
}

# The two files that the Dockerfile takes from micromamba's own image.
micromamba_files() {
  install -D "$(command -v micromamba)" "$1/bin/micromamba"
  install -D --mode 644 {,"$1"}/etc/ssl/certs/ca-certificates.crt
}

stand_in localhost/stepwell-base debian
stand_in localhost/stepwell-micromamba micromamba_files
buildah build --layers --pull-never --file docker/Dockerfile --tag stepwell \
  --build-arg BASE=localhost/stepwell-base --build-arg MICROMAMBA=localhost/stepwell-micromamba \
  "$@" .
