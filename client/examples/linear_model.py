"""Trains a linear model on a CSV file. The gradient is taken here, the step on the server."""

import argparse
import csv
import math
import sys
import uuid
from pathlib import Path

import numpy as np

import stepwell

MISSING = {"", "na", "n/a", "nan", "null", "?", "-", "***"}
SWAP_MARKS = str.maketrans(",.", ".,")
TOLERANCE = 1e-7  # On the gradient, with every column scaled to a variance of 1.
MOST_STEPS = 100_000

Rows = dict[int, list[str]]  # By line number.


def is_number(field: str) -> bool:
    try:
        return math.isfinite(float(field))
    except ValueError:
        return False


def read_table(path: Path) -> tuple[list[str], Rows]:
    """Returns the names and the rows. A file with no header has the columns c1, c2..."""
    lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    lines = ["" if line.startswith("#") else line for line in lines]
    sample = "".join([line for line in lines if line.strip()][:50])
    delimiter = csv.Sniffer().sniff(sample, ",;\t|").delimiter
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Rows = {}
    for row in reader:
        fields = [field.strip() for field in row]
        is_title = not rows and sum(map(bool, fields)) == 1
        if any(fields) and not is_title:
            rows[reader.line_num] = fields
    if not rows:
        raise ValueError("a model needs two columns of numbers")
    names = rows[min(rows)]
    for line, row in rows.items():
        if len(row) != len(names):
            raise ValueError(f"line {line} has {len(row)} fields, and the first has {len(names)}")
    if any(is_number(name.replace(",", ".")) for name in names):
        return [f"c{i + 1}" for i in range(len(names))], rows
    if len(set(names)) < len(names):
        raise ValueError("two columns have the same name")
    del rows[min(rows)]
    return names, rows


def read_column(name: str, index: int, rows: Rows, decimal_comma: bool) -> stepwell.Array:
    """Returns the column's numbers, with NaN where one is missing."""
    numbers = []
    for line, row in rows.items():
        field = row[index].translate(SWAP_MARKS) if decimal_comma else row[index]
        if field.lower() not in MISSING and not is_number(field):
            raise ValueError(
                f'line {line}, column "{name}": "{row[index]}" is not a number; '
                "correct it, or see --ignore and --decimal-comma"
            )
        numbers.append(float(field) if is_number(field) else np.nan)
    return np.array(numbers)


def read_columns(
    path: Path, target: str | None, ignored: list[str], decimal_comma: bool
) -> dict[str, stepwell.Array]:
    """Returns the columns that hold numbers, with the target last."""
    names, rows = read_table(path)
    for name in (target, *ignored):
        if name is not None and name not in names:
            raise ValueError(f'there is no column "{name}"; there are {", ".join(names)}')
    columns = {}
    for index, name in enumerate(names):
        has_digits = any(char.isdigit() for row in rows.values() for char in row[index])
        if name == target or (has_digits and name not in ignored):
            columns[name] = read_column(name, index, rows, decimal_comma)
        else:
            print(f'left out the column "{name}"')
    if len(columns) < 2:
        raise ValueError("a model needs two columns of numbers")
    if target is not None:
        columns[target] = columns.pop(target)
    return columns


def train(client: stepwell.Client, x: stepwell.Array, y: stepwell.Array) -> stepwell.Array:
    """Returns the weights of the least mean squared error, for centred and scaled columns."""
    w: stepwell.Array = np.zeros(x.shape[1])
    largest_curvature = 2 * x.shape[1]
    session = client.create_session(
        f"linear-{uuid.uuid4()}", {"w": w}, "nesterov", lr=1 / largest_curvature, momentum=0.98
    )
    try:
        for step in range(MOST_STEPS):
            gradient = 2 / len(y) * (x.T @ (x @ w - y))
            if abs(gradient).max() < TOLERANCE:
                print(f"converged after {step} steps")
                return w
            w = session.step({"w": gradient}).parameters["w"]
    finally:
        session.delete()
    raise ValueError(f"no convergence in {MOST_STEPS} steps; some columns may be nearly alike")


def fit(client: stepwell.Client, columns: dict[str, stepwell.Array]) -> None:
    *inputs, target = columns
    table = np.column_stack(list(columns.values()))
    complete = table[~np.isnan(table).any(axis=1)]
    if len(complete) < 2:
        raise ValueError("a model needs two rows with no missing value")
    print(
        f'fitting "{target}" on {len(complete)} rows; {len(table) - len(complete)} were incomplete'
    )

    mean = complete.mean(axis=0)
    scale = np.where(np.ptp(complete, axis=0) > 0, complete.std(axis=0), 1)
    scaled = (complete - mean) / scale
    weights = train(client, scaled[:, :-1], scaled[:, -1]) * scale[-1] / scale[:-1]
    intercept = mean[-1] - mean[:-1] @ weights

    for name, weight in zip([*inputs, "intercept"], [*weights, intercept], strict=True):
        print(f"{name:>24} {weight:.6g}")
    errors = complete[:, :-1] @ weights + intercept - complete[:, -1]
    print(f"mean squared error {np.mean(errors**2):.9g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a CSV file in UTF-8")
    parser.add_argument("--target", help="the column to predict; by default the last with numbers")
    parser.add_argument("--ignore", action="append", default=[], help="a column to leave out")
    parser.add_argument("--decimal-comma", action="store_true", help="read 1,5 as 1.5")
    parser.add_argument("--server", help="the server's address")
    args = parser.parse_args()
    try:
        with stepwell.Client(args.server) as client:
            fit(client, read_columns(args.file, args.target, args.ignore, args.decimal_comma))
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{args.file}: {error}")
    except stepwell.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
