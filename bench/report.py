#!/usr/bin/env python3
"""Prints each of qmat's targets with the figure reached, as Markdown, and draws the chart."""

import argparse
import sys
from pathlib import Path

from results import Row, read_rows
from targets import SECTIONS, Target


def describe(target: Target) -> tuple[str, str, str, str]:
    goal = f"at least {target.least:g}" if target.least else f"at most {target.most:g}"
    goal += target.unit
    if not target.rows:
        return target.case, goal, "", "not measured"

    figure = target.summary(target.rows)
    reached = f"{figure.value:.{2 if figure.value < 10 else 1}f}{target.unit}"
    if figure.where:
        reached += f" ({figure.where})"
    if len(target.rows) < target.row_count:
        verdict = f"only {len(target.rows)} of {target.row_count} rows"
    else:
        verdict = "met" if target.is_met_by(figure.value) else "**missed**"
    return target.case, goal, reached, verdict


def print_targets(rows: list[Row]) -> None:
    for title, targets in SECTIONS.items():
        print(f"### {title}\n\n| case | target | reached | |\n| --- | --- | --- | --- |")
        for target in targets(rows):
            print(f"| {' | '.join(describe(target))} |")
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    published = Path(__file__).parent / "results" / "h100.csv"
    parser.add_argument("csv", nargs="?", type=Path, default=published, help="from bench/run")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="needs matplotlib")
    arguments = parser.parse_args()
    try:
        rows = read_rows(arguments.csv)
        print_targets(rows)
        if arguments.chart:
            from chart import draw_chart

            draw_chart(rows, arguments.chart)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
