#!/usr/bin/env python3
"""Prints a model's layers and rates before and after qmat tune, and judges the change.

It fails unless every rate rose and no tuned layer takes longer. A layer without an entry runs the
same kernels both times, so its change shows the noise.
"""

import argparse
import csv
import sys
from pathlib import Path

Row = dict[str, str]


def read_pairs(folder: Path, name: str, key: tuple[str, ...]) -> list[tuple[Row, Row]]:
    sides = []
    for when in ("before", "after"):
        with (folder / f"{name}-{when}.csv").open(newline="", encoding="utf-8-sig") as file:
            sides.append(list(csv.DictReader(file)))
    before, after = ([[row[column] for column in key] for row in side] for side in sides)
    if not before or before != after:
        raise ValueError(f"{name}-before.csv and {name}-after.csv need the same rows, one or more")
    return list(zip(*sides, strict=True))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def slower_layers(folder: Path) -> list[str]:
    slower = []
    print_row("layer", "type", "n", "before, µs", "after, µs", "tuned")
    print_row(*["---"] * 6)
    for before, after in read_pairs(folder, "layers", ("layer", "type", "n", "shape")):
        old, new = float(before["us"]), float(after["us"])
        print_row(after["layer"], after["type"], after["n"], old, new, after["tuned"])
        if after["tuned"] and not new <= old:
            slower.append(f"{after['layer']} at n={after['n']} is slower")
    return slower


def missing_gains(folder: Path) -> list[str]:
    missing = []
    print_row("tokens a second", "before", "after")
    print_row(*["---"] * 3)
    for before, after in read_pairs(folder, "rates", ("model", "test", "backend")):
        old, new = float(before["tokens_per_s"]), float(after["tokens_per_s"])
        print_row(after["test"], old, new)
        if not new > old:
            missing.append(f"{after['test']} is no faster")
    return missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the step tune of bench/gpu")
    folder = parser.parse_args().folder
    try:
        failures = slower_layers(folder)
        print()
        failures += missing_gains(folder)
    except KeyError as error:
        sys.exit(f"{parser.prog}: a file in {folder} has no column {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
