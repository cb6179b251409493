#!/usr/bin/env bash
# Optimizes a simulation's inputs. Kill it, the simulation or the server at any moment, and run it
# again: it ends with the bits of an unbroken run.
#
# Usage: gfortran simulate.f90 -o simulate && loop.sh ./simulate [SESSION [STEPS]]
set -euo pipefail

simulate=${1:?usage: loop.sh SIMULATION [SESSION [STEPS]]}
session=${2:-throw}
steps=${3:-60}

stepwell sessions create "$session" --start vx=20,vy=20 --optimizer momentum \
  --set lr=0.03,momentum=0.5 --exist-ok >/dev/null
while true; do
  taken=$(stepwell sessions count "$session")
  ((taken < steps)) || break
  # Not piped into the step, which would take the half-printed number of a dying simulation.
  gradient=$(stepwell sessions get "$session" | "$simulate")
  # Named, in case an earlier loop's step is still on its way.
  stepwell sessions step "$session" --writer "after-$taken" <<<"$gradient" >/dev/null
done
stepwell sessions get "$session"
