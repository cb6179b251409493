"""Minimizes (x1-2)^2 + (x2-3)^2 with AdaDelta. The gradient is taken here, the step on the server.

Usage: adadelta.py [ADDRESS]
"""

import sys
import uuid

import numpy as np

import stepwell

MINIMUM = np.array([2.0, 3.0])
TOLERANCE = 1e-4
MOST_STEPS = 1000


def main(address: str | None = None) -> None:
    with stepwell.Client(address) as client:
        x: stepwell.Array = np.zeros(2)
        session = client.create_session(f"adadelta-{uuid.uuid4()}", {"x": x}, "adadelta", rho=0.9)
        for _ in range(MOST_STEPS):
            gradient = 2 * (x - MINIMUM)
            result = session.step({"x": gradient})
            x = result.parameters["x"]
            if abs(gradient).max() < TOLERANCE:
                break
        session.delete()
    x1, x2 = (np.format_float_positional(value, trim="-") for value in x)
    print(f"stopped after {result.step} steps at x1={x1} x2={x2}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except stepwell.Error as error:
        sys.exit(str(error))
