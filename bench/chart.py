"""Draws the README's chart: time for one op, beside ggml's and the floor."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from results import COMMON, FLOATS, QUANTIZED, Row, select

OURS, THEIRS, FLOOR = "#1f6feb", "#8b949e", "#24292f"
BAR = 0.4


def draw_bars(axes: Axes, title: str, groups: dict[str, list[Row]]) -> None:
    """A pair of bars for the geometric mean of each group that has rows."""
    groups = {name: rows for name, rows in groups.items() if rows}
    ours = [geometric_mean(row.us for row in rows) for rows in groups.values()]
    theirs = [geometric_mean(row.peer_us for row in rows) for rows in groups.values()]
    floors = [geometric_mean(row.us * row.share for row in rows) for rows in groups.values()]
    places = range(len(groups))

    axes.bar([x - BAR / 2 for x in places], theirs, BAR, color=THEIRS, label="ggml Vulkan")
    bars = axes.bar([x + BAR / 2 for x in places], ours, BAR, color=OURS, label="qmat")
    axes.hlines(floors, places, [x + BAR for x in places], FLOOR, lw=1, label="hardware floor")
    ratios = [f"{peer / us:.1f}×" for us, peer in zip(ours, theirs, strict=True)]
    axes.bar_label(bars, ratios, color=OURS, fontsize=6, padding=1)
    axes.set_xticks(places, list(groups), fontsize=7)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_ylabel("µs (less is better)")
    axes.margins(x=0.01, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)


def draw_chart(all_rows: list[Row], path: Path) -> None:
    rows = [row for row in select(all_rows, suite="types", precision="default") if row.peer_us]
    if not rows:
        raise ValueError("the chart needs rows of suite types, with ggml's times")
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    figure.suptitle(f"One layer of {rows[0].m} × {rows[0].k} weights, at precision default")
    by_batch, one_vector, many_vectors = figure.subplots(3)

    batches = {f"n = {n}": select(rows, COMMON, n=n) for n in sorted({row.n for row in rows})}
    draw_bars(by_batch, f"By batch size, geometric mean of {', '.join(COMMON)}", batches)
    for axes, n in ((one_vector, 1), (many_vectors, 512)):
        types = {name: select(rows, (name,), n=n) for name in QUANTIZED + FLOATS}
        draw_bars(axes, f"By type, n = {n}", types)
    by_batch.legend(frameon=False, loc="upper left")

    # The same results give the same file, with its text as text.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "qmat"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
