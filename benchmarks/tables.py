"""The results pages' tables, from what the benchmarks stored: `make tables`.

A benchmark hands each table to `publish`, which keeps it in `measured/` with the commit and the
processor behind it. A page shows it below the line `<!-- table: NAME -->`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.timing import processor
from holdfair.metrics.wording import number

ROOT = Path(__file__).parents[1]
MEASURED, PAGES = ROOT / "benchmarks/measured", ROOT / "docs/results"
MARKED = re.compile(r"(<!-- table: ([\w-]+) -->\n\n)(?:\|.*\n)*")


def publish(name, frame, hardware=None):
    """`frame` has the cells as the page is to show them. `hardware` is by default this machine."""
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    cells = frame.astype(object).fillna("").map(str)
    table = {"commit": commit.strip(), "processor": hardware or processor()}
    table["rows"] = cells.to_dict("records")
    text = json.dumps(table, indent=1, ensure_ascii=False)
    (MEASURED / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print(markdown(name))


def with_ends(change, scale=100, digits=1):
    """`+1.3 (+1.0 to +1.7)`"""
    ends = change.value, change.low, change.high
    return "{} ({} to {})".format(*(number(end, scale, digits, "+") for end in ends))


def markdown(name):
    rows = json.loads((MEASURED / f"{name}.json").read_text(encoding="utf-8"))["rows"]
    header, *body = (f"| {' | '.join(cells)} |\n" for cells in [rows[0], *map(dict.values, rows)])
    return "".join([header, "|---" * len(rows[0]) + "|\n", *body])


def remade(text):
    return MARKED.sub(lambda found: found[1] + markdown(found[2]), text)


def main(only_check):
    for page in PAGES.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        if only_check and remade(text) != text:
            sys.exit(f"{page.name} differs from the stored tables. Run `make tables`.")
        if not only_check:
            page.write_text(remade(text), encoding="utf-8")


if __name__ == "__main__":
    main("--check" in sys.argv)
