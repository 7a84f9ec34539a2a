"""qmat's targets for the H100. Unless one says otherwise, m=4096 and k=14336, and a speed-up is the
geometric mean of ggml Vulkan's time over ours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean

from results import COMMON, FLOATS, QUANTIZED, Row, select

# Geometric means of ggml 0.21.0's CUDA back end on an H100 80GB HBM3, from a run of its own.
CUDA_US = ((1, QUANTIZED, 20.9), (16, COMMON, 50.4), (512, QUANTIZED, 355.2))

TYPES_NAME = {COMMON: "common types", QUANTIZED: "20 quantized types", FLOATS: "f32, f16, bf16"}
ALL_TYPES = len(QUANTIZED + FLOATS)


@dataclass(frozen=True)
class Figure:
    value: float
    where: str = ""


Summary = Callable[[list[Row]], Figure]


@dataclass(frozen=True)
class Target:
    case: str
    rows: list[Row]
    row_count: int  # with fewer, the figure is not the target's
    summary: Summary
    unit: str
    least: float | None = None
    most: float | None = None

    def is_met_by(self, value: float) -> bool:
        return (self.least is None or value >= self.least) and (
            self.most is None or value <= self.most
        )


def mean(value: Callable[[Row], float]) -> Summary:
    return lambda rows: Figure(geometric_mean(map(value, rows)))


def lowest(value: Callable[[Row], float]) -> Summary:
    return lambda rows: Figure(min(map(value, rows)), min(rows, key=value).label)


def highest(value: Callable[[Row], float]) -> Summary:
    return lambda rows: Figure(max(map(value, rows)), max(rows, key=value).label)


def largest_step(rows: list[Row]) -> Figure:
    steps = [
        Figure(after.us / before.us, after.label)
        for before, after in pairwise(sorted(rows, key=lambda row: (row.type, row.n)))
        if after.n == before.n + 1
    ]
    return max(steps, key=lambda step: step.value, default=Figure(1))


def speedup(case: str, rows: list[Row], row_count: int, least: float) -> Target:
    rows = [row for row in rows if row.peer_us]
    return Target(case, rows, row_count, mean(lambda row: row.speedup), "×", least)


def none_slower(rows: list[Row], row_count: int) -> Target:
    rows = [row for row in rows if row.peer_us]
    return Target("the worst row", rows, row_count, lowest(lambda row: row.speedup), "×", 1)


def against_ggml(rows: list[Row]) -> Iterator[Target]:
    types = select(rows, suite="types", precision="default")
    layers = select(rows, suite="layers", precision="default")
    for n, group, least in (
        (1, COMMON, 1.1),
        (1, QUANTIZED, 1.7),
        (8, COMMON, 3.5),
        (16, COMMON, 5),
        (32, COMMON, 5),
        (64, COMMON, 2.2),
        (128, COMMON, 2.2),
        (512, COMMON, 1.4),
        (512, QUANTIZED, 2),
        (512, FLOATS, 1.2),
    ):
        yield speedup(f"n={n}, {TYPES_NAME[group]}", select(types, group, n=n), len(group), least)
    for n, least in ((1, 1.3), (16, 4), (512, 1.6)):
        shapes = select(layers, COMMON, op="mul_mat", n=n)
        yield speedup(f"n={n}, four other layer shapes, common types", shapes, 16, least)
    for n, least in ((1, 1.2), (8, 2), (32, 4), (512, 2.5)):
        yield speedup(f"n={n}, mul_mat_id, q4_K", select(layers, op="mul_mat_id", n=n), 1, least)
    yield none_slower(types + layers, 129)


def against_ceilings(rows: list[Row]) -> Iterator[Target]:
    types = select(rows, suite="types", precision="default")
    for name in COMMON:
        share = mean(lambda row: 100 * row.share)
        yield Target(
            f"n=1, {name}, of the read floor", select(types, (name,), n=1), 1, share, "%", 80
        )
    for n, group, cuda_us in CUDA_US:
        case = f"n={n}, {TYPES_NAME[group]}, beside ggml CUDA in a separate run"
        time = mean(lambda row: row.us)
        yield Target(case, select(types, group, n=n), len(group), time, " µs", most=cuda_us)
    ladder = select(rows, suite="ladder", precision="default")
    yield Target("one more vector, n=1 to 64", ladder, 64 * 4, largest_step, "×", most=1.35)


def without_tensor_cores(rows: list[Row]) -> Iterator[Target]:
    simt = select(rows, suite="simt", precision="fast")
    for n in (1, 512):
        yield speedup(f"n={n}, 20 quantized types", select(simt, QUANTIZED, n=n), 20, 1.3)
    yield none_slower(select(simt, QUANTIZED), 40)
    yield speedup("f32, m=n=k=4096", select(simt, ("f32",)), 1, 1.25)


def host_costs(rows: list[Row]) -> Iterator[Target]:
    longest_ms = highest(lambda row: row.us / 1e3)
    for caches, most in (("cold", 500), ("warm", 50)):
        calls = select(rows, suite=caches)
        yield Target(
            f"first call, {caches} caches", calls, 3 * ALL_TYPES, longest_ms, " ms", most=most
        )
    submit, load = select(rows, suite="submit"), select(rows, suite="load")
    yield Target("submitting 200 ops", submit, 1, mean(lambda row: row.us), " µs", most=50)
    yield Target("loading 4.5 GB of q4_K", load, 1, mean(lambda row: row.us / 1e6), " s", most=5)
    memory = mean(lambda row: row.host_bytes / 2**20)
    yield Target("host memory while loading", load, 1, memory, " MiB", most=256)
    packed = [row for row in rows if row.packed]
    growth = highest(lambda row: 100 * (row.packed - 1))
    yield Target("packed weights, beyond their GGUF bytes", packed, ALL_TYPES, growth, "%", most=6)


SECTIONS = {
    "Speed-up over ggml Vulkan, at precision default": against_ggml,
    "Ceilings and steps, at precision default": against_ceilings,
    "vulkan-generic-simt at precision fast, over ggml Vulkan without cooperative matrices": (
        without_tensor_cores
    ),
    "Costs on the host, and memory": host_costs,
}
