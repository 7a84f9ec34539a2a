#!/usr/bin/env python3
"""Prints the figures of a benchmark run as Markdown tables, and draws the chart."""

import argparse
import sys
from pathlib import Path

from figures import TABLES, Table
from results import read_rows


def print_table(table: Table) -> None:
    lines = [["case", *table.columns], ["---"] * (1 + len(table.columns))]
    for case in table.cases:
        name = case.name
        if len(case.rows) < case.row_count:
            name += f" (only {len(case.rows)} of {case.row_count} rows)"
        if case.rows:
            lines.append([name, *case.cells(case.rows)])
    if len(lines) > 2:
        print(f"### {table.title}\n")
        print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    published = Path(__file__).parent / "results" / "h100.csv"
    parser.add_argument("csv", nargs="?", type=Path, default=published, help="from bench/run")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="needs matplotlib")
    arguments = parser.parse_args()
    try:
        rows = read_rows(arguments.csv)
        for table in TABLES:
            print_table(table(rows))
        if arguments.chart:
            from chart import draw_chart

            draw_chart(rows, arguments.chart)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
