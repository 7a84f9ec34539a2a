"""The NVIDIA planner's candidates and cost model, as in plugins/vulkan-nvidia-coopmat2/costs.c."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

SMS = 132
STEP_WEIGHTS = 128
# A type for each class of formats, with the bytes of one row in one step.
TYPES = {"q4_K": 74, "q6_K": 105, "q8_0": 136, "iq4_xs": 69, "iq2_s": 41, "f16": 256, "f32": 512}
# Of a workgroup: its warps along m, n and k.
LAYOUTS = [(4, 1, 1), (8, 1, 1), (2, 2, 1), (2, 1, 2), (4, 1, 2), (1, 1, 4), (2, 1, 4), (1, 1, 8)]
LAYOUTS += [(2, 1, 8), (1, 1, 16), (2, 1, 16)]
SPLITS = [1, 2, 3, 4, 8]
MAX_COUNTER_TOKENS = 16
MAX_WARPS_ALONG = 16


class Problem(NamedTuple):
    type: str
    m: int
    k: int
    n: int


class Plan(NamedTuple):
    own_m: int
    own_n: int
    warps_m: int
    warps_n: int
    warps_k: int
    splits: int = 1


class Tile(NamedTuple):
    """What is kept for each class and warp tile."""

    ahead: int
    x_ahead: int
    registers: int


class Machine(NamedTuple):
    """As in costs.h. The defaults are guesses, to choose the plans that are worth timing."""

    launch: float = 6000
    convert: float = 0.002
    memory: float = 0.00036
    saturation: float = 4000
    cache: float = 0.012
    latency: float = 800
    alone: float = 2
    wave: float = 1500
    codebook: float = 300
    result: float = 0.2
    crowding: float = 0.5
    reduce: float = 4500
    partial: float = 0.002


# Guesses at what a step costs for each product, each token loaded and each row decoded.
PRODUCT_NS, LOAD_NS, DECODE_NS = 1 / 22, 1 / 4, 2.5


def step_ns(
    own_m: np.ndarray,
    own_n: np.ndarray,
    product: float = PRODUCT_NS,
    load: float = LOAD_NS,
    decode: np.ndarray | float = DECODE_NS,
) -> np.ndarray:
    return own_m * (decode + product * own_n) + load * own_n


def ceil_div(a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
    return -(-a // b)


def resident_warps(registers: np.ndarray) -> np.ndarray:
    """Each of an SM's four schedulers has 512 registers for each lane, in units of 8."""
    return np.minimum(4 * (512 // (8 * ceil_div(registers, 8))), 48)


def smooth_max(*times: np.ndarray) -> np.ndarray:
    return np.sqrt(np.sqrt(np.sum(np.power(times, 4), axis=0)))


def predict(
    machine: Machine, rows: dict[str, np.ndarray], step: np.ndarray, resident: np.ndarray
) -> np.ndarray:
    """Nanoseconds. `rows` is from columns_of(); `step` and `resident` are of each one's tile."""
    m, k, n, splits = rows["m"], rows["k"], rows["n"], rows["splits"]
    tile_m, tile_n = rows["own_m"] * rows["warps_m"], rows["own_n"] * rows["warps_n"]
    warps = rows["warps_m"] * rows["warps_n"] * rows["warps_k"]
    steps = ceil_div(ceil_div(k, STEP_WEIGHTS), splits)
    warp_steps = ceil_div(steps, rows["warps_k"])
    groups = ceil_div(ceil_div(m, tile_m) * ceil_div(n, tile_n) * splits, SMS)
    slots = np.maximum(resident // warps, 1)
    step = step * (1 + machine.crowding * np.maximum(warps / resident - 1, 0))

    def wave(groups: np.ndarray) -> np.ndarray:
        busy = groups * warps * step * steps / rows["warps_k"]
        reading = groups * steps * (2 * STEP_WEIGHTS * tile_n + rows["row_bytes"] * tile_m)
        waiting = warp_steps * (machine.latency + machine.alone * step)
        epilogue = machine.result * groups * warps * rows["own_m"] * rows["own_n"]
        mainloop = smooth_max(busy, machine.cache * reading, waiting)
        prologue = machine.wave / slots + groups * machine.codebook * rows["has_codebook"]
        return np.where(groups > 0, prologue + mainloop + epilogue, 0)

    on_sm = groups // slots * wave(slots) + wave(groups % slots)
    in_flight = np.minimum(groups, slots) * warps * rows["own_m"] * rows["row_bytes"]
    memory = machine.memory * m * rows["row_bytes"] * k / STEP_WEIGHTS
    memory *= 1 + machine.saturation / in_flight
    reduction = np.where(splits > 1, machine.reduce + machine.partial * m * n * splits, 0)
    return machine.launch + machine.convert * n * k + np.hypot(on_sm, memory) + reduction


def columns_of(pairs: list[tuple[Problem, Plan]]) -> dict[str, np.ndarray]:
    rows = [problem._asdict() | plan._asdict() for problem, plan in pairs]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    columns["row_bytes"] = np.array([TYPES[row["type"]] for row in rows])
    columns["has_codebook"] = np.char.startswith(columns["type"], "iq")
    return columns


def most_warps(own_m: int, own_n: int, row_bytes: int) -> int:
    """In a workgroup, whose size limits the registers. Beyond this, the kernel spills."""
    needed = own_m * (3 * own_n + row_bytes) // 64 + 26
    return 32 if needed <= 64 else 16 if needed <= 128 else 8


def one_wave(problem: Problem, own_m: int, own_n: int) -> Iterator[Plan]:
    """Gives each SM one workgroup, with as many warps as it holds."""
    warps_m = -(-problem.m // (own_m * SMS))
    most = most_warps(own_m, own_n, TYPES[problem.type])
    fits = problem.n <= own_n < problem.n + 8 and warps_m <= min(most, MAX_WARPS_ALONG)
    if fits and problem.m > 16 * SMS and TYPES[problem.type] < 256:
        warps_k = min(most // warps_m, MAX_WARPS_ALONG, -(-problem.k // STEP_WEIGHTS))
        yield Plan(own_m, own_n, warps_m, 1, 1 << warps_k.bit_length() - 1)


def candidates(problem: Problem, tiles: list[tuple[int, int]]) -> list[Plan]:
    whole = [plan for tile in tiles for plan in one_wave(problem, *tile)]
    if whole and problem.n <= MAX_COUNTER_TOKENS:
        return whole
    return list(dict.fromkeys([*whole, *in_layouts(problem, tiles)]))


def in_layouts(problem: Problem, tiles: list[tuple[int, int]]) -> Iterator[Plan]:
    steps = -(-problem.k // STEP_WEIGHTS)
    for own_m, own_n in tiles:
        columns = -(-problem.n // own_n)
        if (own_n - 8) * columns >= problem.n:  # a narrower tile does as well
            continue
        for layout in LAYOUTS:
            warps_m, warps_n, warps_k = layout
            if warps_m * warps_n * warps_k > most_warps(own_m, own_n, TYPES[problem.type]):
                continue
            if problem.type.startswith("iq") and own_m == 16 and warps_m * warps_k < 8:
                continue
            if warps_n > 1 and (TYPES[problem.type] < 256 or own_n != 64 or columns % 2):
                continue
            warps = -(-problem.m // own_m) * columns * warps_k
            for splits in SPLITS:
                if splits * warps_k <= steps and warps * (splits - 1) <= 16 * SMS:
                    yield Plan(own_m, own_n, *layout, splits)
