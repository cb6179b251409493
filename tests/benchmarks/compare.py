"""Times Stepwell beside its peers, in one run. Use an otherwise idle machine.

A suite is a folder here with a suite.py, which has ENVIRONMENTS (the conda-forge environments of
its peers), SIZES, and run(sizes).
"""

import argparse
import importlib

from harness import HERE


def main():
    known = sorted(path.parent.name for path in HERE.glob("*/suite.py"))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--sizes", nargs="+", type=int, help="instead of each suite's own")
    parser.add_argument("--list-environments", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    for name in args.suites:
        if name not in known:
            parser.error(f'there is no suite "{name}"; there are {", ".join(known)}')
    for name in args.suites or known:
        suite = importlib.import_module(f"{name}.suite")
        if args.list_environments:
            print(*suite.ENVIRONMENTS)
        else:
            suite.run(args.sizes or suite.SIZES)


if __name__ == "__main__":
    main()
