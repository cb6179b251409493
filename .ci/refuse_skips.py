"""Fails if a JUnit report has a skipped test, unless it lacked only the public data sets.

Usage: refuse_skips.py REPORT
"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def is_excused(case: ElementTree.Element) -> bool:
    report = ElementTree.tostring(case, encoding="unicode")
    return not PUBLIC_DATA.exists() and bool(re.search("public data|shared/data", report, re.I))


def main() -> None:
    skipped = [
        case.attrib["name"]
        for case in ElementTree.parse(sys.argv[1]).iter("testcase")
        if case.find("skipped") is not None or case.get("status") == "disabled"
        if not is_excused(case)
    ]
    if skipped:
        sys.exit("CI allows no skipped tests:\n  " + "\n  ".join(skipped))


if __name__ == "__main__":
    main()
