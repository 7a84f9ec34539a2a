"""The figures of docs/benchmarks.md. Unless a case says otherwise, m=4096 and k=14336, and times
and speed-ups are geometric means."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean

from results import COMMON, FLOATS, QUANTIZED, Row, select

TYPES_NAME = {COMMON: "common types", QUANTIZED: "20 quantized types", FLOATS: "f32, f16, bf16"}
ALL_TYPES = len(QUANTIZED + FLOATS)
TIME_COLUMNS = ("qmat, µs", "ggml, µs", "speed-up")


@dataclass(frozen=True)
class Case:
    name: str
    rows: list[Row]
    row_count: int  # in a whole run; with fewer, the figures are not those of the case
    cells: Callable[[list[Row]], list[str]]


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...]
    cases: list[Case]


def number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def mean(value: Callable[[Row], float], unit: str) -> Callable[[list[Row]], list[str]]:
    return lambda rows: [number(geometric_mean(map(value, rows))) + unit]


def highest(value: Callable[[Row], float], unit: str) -> Callable[[list[Row]], list[str]]:
    return lambda rows: [f"{number(max(map(value, rows)))}{unit} ({max(rows, key=value).label})"]


def mean_times(rows: list[Row]) -> list[str]:
    us, peer_us = geometric_mean(r.us for r in rows), geometric_mean(r.peer_us for r in rows)
    return [number(us), number(peer_us), f"{peer_us / us:.2f}×"]


def largest_step(rows: list[Row]) -> list[str]:
    steps = [
        (after.us / before.us, after.label)
        for before, after in pairwise(sorted(rows, key=lambda row: (row.type, row.n)))
        if after.n == before.n + 1
    ]
    step, where = max(steps, default=(1, "no neighbours"))
    return [f"{step:.2f}× ({where})"]


def speedup(name: str, rows: list[Row], row_count: int) -> Case:
    return Case(name, [row for row in rows if row.peer_us], row_count, mean_times)


def worst_row(rows: list[Row], row_count: int) -> Case:
    rows = sorted((row for row in rows if row.peer_us), key=lambda row: row.speedup)
    name = f"the worst row: {rows[0].label}" if rows else "the worst row"
    return Case(name, rows, row_count, lambda rows: mean_times(rows[:1]))


def against_vulkan(rows: list[Row]) -> Table:
    types = select(rows, suite="types", precision="default")
    layers = select(rows, suite="layers", precision="default")
    groups: list[tuple[int, tuple[str, ...]]] = [(n, COMMON) for n in (1, 8, 16, 32, 64, 128, 512)]
    groups += [(1, QUANTIZED), (512, QUANTIZED), (512, FLOATS)]
    cases = [
        speedup(f"n={n}, {TYPES_NAME[group]}", select(types, group, n=n), len(group))
        for n, group in groups
    ]
    for n in (1, 16, 512):
        shapes = select(layers, COMMON, op="mul_mat", n=n)
        cases.append(speedup(f"n={n}, four other layer shapes, common types", shapes, 16))
    for n in (1, 8, 32, 512):
        cases.append(speedup(f"n={n}, mul_mat_id, q4_K", select(layers, op="mul_mat_id", n=n), 1))
    cases.append(worst_row(types + layers, 129))
    return Table("Against ggml Vulkan, at precision default", TIME_COLUMNS, cases)


def without_tensor_cores(rows: list[Row]) -> Table:
    simt = select(rows, suite="simt", precision="fast")
    cases = [
        speedup(f"n={n}, 20 quantized types", select(simt, QUANTIZED, n=n), 20) for n in (1, 512)
    ]
    cases.append(speedup("f32, m=n=k=4096", select(simt, ("f32",)), 1))
    cases.append(worst_row(select(simt, QUANTIZED), 40))
    title = (
        "vulkan-generic-simt at precision fast, against ggml Vulkan without cooperative matrices"
    )
    return Table(title, TIME_COLUMNS, cases)


def large_layers(rows: list[Row]) -> Table:
    large = select(rows, suite="large", precision="default")

    def rates(rows: list[Row]) -> list[str]:
        each = [2 * row.m * row.n * row.k / row.us / 1e6 for row in rows]
        return [number(min(each)), number(geometric_mean(each)), mean_times(rows)[-1]]

    sizes = (128, 200, 384, 512, 700, 1024)
    cases = [Case(f"n={n}", select(large, n=n), 5, rates) for n in sizes]
    columns = ("the slowest, TFLOP/s", "mean, TFLOP/s", "speed-up over ggml Vulkan")
    return Table("q4_K on five layers of 50 million weights or more", columns, cases)


def ceilings(rows: list[Row]) -> Table:
    types = select(rows, suite="types", precision="default")
    bandwidth = mean(lambda row: 100 * row.share, "%")
    cases = [
        Case(
            f"n=1, {name}: speed relative to a kernel that only reads",
            select(types, (name,), n=1),
            1,
            bandwidth,
        )
        for name in COMMON
    ]
    ladder = select(rows, suite="ladder", precision="default")
    cases.append(
        Case("the largest cost of one more token, n=1 to 64", ladder, 64 * 4, largest_step)
    )
    return Table("Bandwidth and batch size, at precision default", ("measured",), cases)


def host_costs(rows: list[Row]) -> Table:
    longest = highest(lambda row: row.us / 1e3, " ms")
    submit, load = select(rows, suite="submit"), select(rows, suite="load")
    cases = [
        Case(
            f"the longest first call, {caches} caches",
            select(rows, suite=caches),
            3 * ALL_TYPES,
            longest,
        )
        for caches in ("cold", "warm")
    ]
    cases += [
        Case("submitting 200 ops", submit, 1, mean(lambda row: row.us, " µs")),
        Case("loading 4.5 GB of q4_K", load, 1, mean(lambda row: row.us / 1e6, " s")),
        Case(
            "host memory while loading", load, 1, mean(lambda row: row.host_bytes / 2**20, " MiB")
        ),
        Case(
            "the most that packing adds to the GGUF bytes",
            [row for row in rows if row.packed],
            ALL_TYPES,
            highest(lambda row: 100 * (row.packed - 1), "%"),
        ),
    ]
    return Table("Costs on the host, and memory", ("measured",), cases)


TABLES = (against_vulkan, large_layers, without_tensor_cores, ceilings, host_costs)
