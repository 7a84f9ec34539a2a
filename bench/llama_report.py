#!/usr/bin/env python3
"""Prints the rates of bench/llama speed as Markdown tables, and draws their chart."""

import argparse
import csv
import sys
from pathlib import Path

# By model, test and back end.
Rates = dict[str, dict[str, dict[str, float]]]
COLOURS = {"qmat": "#1f6feb", "cuda": "#76b900", "vulkan": "#8b949e"}
NAMES = {"qmat": "qmat", "cuda": "ggml CUDA", "vulkan": "ggml Vulkan"}


def read_rates(path: Path) -> Rates:
    """The file may be the output of several runs, each with its header."""
    rates: Rates = {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row["backend"] != "backend":
                tests = rates.setdefault(row["model"], {})
                tests.setdefault(row["test"], {})[row["backend"]] = float(row["tokens_per_s"])
    return rates


def speedup(rates: dict[str, float]) -> str:
    """Over the better peer."""
    peers = [rate for backend, rate in rates.items() if backend != "qmat"]
    return f"{rates['qmat'] / max(peers):.2f}×" if peers and "qmat" in rates else ""


def print_tables(rates: Rates) -> None:
    for model, tests in rates.items():
        backends = [name for name in NAMES if any(name in row for row in tests.values())]
        lines = [[model, *(NAMES[name] for name in backends), "speed-up"]]
        lines.append(["---"] * len(lines[0]))
        for test, row in tests.items():
            cells = [f"{row[name]:,.0f}" if name in row else "" for name in backends]
            lines.append([test, *cells, speedup(row)])
        print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n")


def draw_chart(rates: Rates, path: Path) -> None:
    """A panel for each model and test, since their scales differ a hundredfold."""
    import matplotlib
    from matplotlib.figure import Figure

    panels = [(model, test, row) for model, tests in rates.items() for test, row in tests.items()]
    columns = max(map(len, rates.values()))
    lines = -(-len(panels) // columns)
    figure = Figure(figsize=(11, 0.4 + 2.6 * lines), layout="constrained")
    legend = {}
    for index, (model, test, row) in enumerate(panels):
        axes = figure.add_subplot(lines, columns, index + 1)
        for backend in (name for name in NAMES if name in row):
            bars = axes.bar(backend, row[backend], color=COLOURS[backend])
            axes.bar_label(bars, fmt="{:,.0f}", fontsize=7)
            legend[NAMES[backend]] = bars.patches[0]
        axes.set(xticks=[], yticks=[], ymargin=0.12)
        axes.set_title("\n".join([*model.split("+"), test, speedup(row)]), fontsize=9)
        axes.set_ylabel("" if index % columns else "tokens a second")
        axes.spines[["top", "left", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    # The same results give the same file, with its text as text.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "qmat"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    published = Path(__file__).parent / "results" / "llama-h100.csv"
    parser.add_argument("csv", nargs="?", type=Path, default=published)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="needs matplotlib")
    arguments = parser.parse_args()
    try:
        rates = read_rates(arguments.csv)
        print_tables(rates)
        if arguments.chart:
            draw_chart(rates, arguments.chart)
    except KeyError as error:
        sys.exit(f"{parser.prog}: {arguments.csv} has no column {error}")
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
