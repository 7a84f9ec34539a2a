"""Times the tensor-core kernel under many plans, and writes CSV for fit.py. See docs/benchmarks.md.

It first finds the best prefetch depths for each warp tile. With those it times the plausible plans
on the shapes of many models, and the planner's own choice. Each pipeline's result is checked.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from model import (
    TYPES,
    Machine,
    Plan,
    Problem,
    Tile,
    candidates,
    columns_of,
    most_warps,
    one_wave,
    predict,
    step_ns,
)

# Rows by k, of Q, K and V together; the output; gate and up together; down.
# fmt: off
SHAPES = {
    "llama-8b": [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)],
    "llama-1b": [(3072, 2048), (2048, 2048), (16384, 2048), (2048, 8192)],
    "qwen3-32b": [(10240, 5120), (5120, 8192), (5120, 25600)],
    "qwen3-30b-a3b": [(5120, 2048), (2048, 4096), (128, 2048)],
    "smollm2-360m": [(1600, 1024), (1024, 2560)],
    "gemma3-12b": [(8192, 3840), (3840, 4096), (30720, 3840), (3840, 15360)],
    "qwen2-7b": [(4608, 3584), (3584, 18944)],
    "llama2-13b": [(5120, 13824)],
}
# fmt: on
BATCH_SIZES = [1024, 700, 512, 384, 256, 200, 128, 96, 64, 48, 32, 24, 16, 8]
TILES = [(16, n) for n in (8, 16, 24, 32, 64)] + [(32, n) for n in range(16, 65, 8)]
WIDE_TILES = [(32, 72), (32, 80)]  # for the first type; the others would spill
LARGEST_BYTES = 140e6
FIELDS = [*Problem._fields, *Plan._fields, *Tile._fields, "us"]

Case = tuple[Problem, Plan | None, tuple[int, int]]  # the last is ahead and x_ahead


def tiles_of(kind: str) -> list[tuple[int, int]]:
    return TILES + WIDE_TILES * (kind == "q4_K")


def line_of(case: Case) -> str:
    problem, plan, (ahead, x_ahead) = case
    settings = ["mat_vec.limit=0"]
    if plan:
        has_codebook = problem.type.startswith("iq")
        values = {
            "own_m": plan.own_m,
            "own_n": plan.own_n,
            "tile_m": plan.own_m * plan.warps_m,
            "tile_n": plan.own_n * plan.warps_n,
            "threads": 32 * plan.warps_m * plan.warps_n * plan.warps_k,
            "splits": plan.splits,
            "ahead": ahead,
            "x_ahead": x_ahead,
            # The rest are as plans.c sets them.
            "stage_units": 1 if has_codebook else 4 if plan.warps_k > 1 else 2,
            "quarters": 2 if problem.type == "f32" and plan.own_m == 32 else 4,
            "codebook_copies": 32 if problem.type == "iq4_xs" else 8 if plan.own_n <= 16 else 1,
        }
        settings += [f"mma.{name}={value}" for name, value in values.items()]
    return " ".join([*map(str, problem), ",".join(settings)])


def run_shards(option: str, shards: Iterable[list[Case]]) -> dict[str, float]:
    """Runs time_plans on all at once. Gives the number that it prints for each line."""

    def run(cases: list[Case]) -> str:
        text = "".join(f"{line_of(case)}\n" for case in cases)
        return subprocess.check_output(["time_plans", option], input=text, text=True)

    with ThreadPoolExecutor(64) as pool:
        lines = "".join(pool.map(run, shards)).splitlines()
    pairs = (line.split(" ", 1) for line in lines)
    return {line: float(number) for number, line in pairs if number != "-"}


def shrunk(case: Case) -> Case:
    """A small problem that has the same pipeline."""
    problem, plan, depths = case
    if not plan:
        return case
    k = 128 * min(1 << (problem.k // 128).bit_length() - 1, 4 * plan.warps_k)
    return Problem(problem.type, 64, max(k, 128 * plan.splits * plan.warps_k), 9), plan, depths


def measure(cases: list[Case], lock: Path) -> dict[Case, tuple[int, float]]:
    """The registers and the time of each case that the plugin takes."""
    small = sorted({shrunk(case) for case in cases if case[1]})
    print(f"{len(cases)} cases, {len(small)} pipelines", file=sys.stderr, flush=True)
    jobs = os.cpu_count() or 1
    registers = run_shards("--check", (small[job::jobs] for job in range(jobs)))
    shards = defaultdict(list)
    for case in cases:
        shards[case[0].type, case[0].k % 3 if case[0].type == "q4_K" else 0].append(case)
    times = run_shards(str(lock), shards.values())
    return {
        case: (int(registers.get(line_of(shrunk(case)), 0)), times[line_of(case)])
        for case in cases
        if line_of(case) in times
    }


def depth_cases(kind: str) -> list[Case]:
    """Each warp tile in small workgroups on many rows, and in large ones on long rows."""
    many_rows: list[Case] = []
    long_rows: list[Case] = []
    for own_m, own_n in sorted(tiles_of(kind), key=lambda tile: -tile[1]):
        warps = min(most_warps(own_m, own_n, TYPES[kind]), 16)
        is_small = own_m * own_n <= 1024
        for depths in product([0, 1] if is_small else [0], [4, 8] if own_n > 8 else [4]):
            plan = Plan(own_m, own_n, *((1, 1, 4) if is_small else (4, 1, 1)))
            n = own_n if is_small else 4 * own_n
            many_rows.append((Problem(kind, 16896, 2048, n), plan, depths))
            if is_small:
                plan = Plan(own_m, own_n, 1, 1, warps)
                long_rows.append((Problem(kind, 4096, 8192, own_n), plan, depths))
    return sorted(many_rows, key=lambda case: -case[0].n) + long_rows


def find_tiles(lock: Path) -> dict[tuple[str, int, int], Tile]:
    measured = measure([case for kind in TYPES for case in depth_cases(kind)], lock)
    totals: dict[tuple[str, int, int], dict[tuple[int, int], float]] = defaultdict(dict)
    registers: dict[tuple[object, ...], int] = {}
    for (problem, plan, depths), (count, us) in measured.items():
        assert plan
        products = totals[problem.type, plan.own_m, plan.own_n]
        products[depths] = products.get(depths, 1) * us
        registers.setdefault((problem.type, plan.own_m, plan.own_n, depths), count)
    best = {key: min(times, key=times.__getitem__) for key, times in totals.items()}
    return {key: Tile(*depths, registers[(*key, depths)]) for key, depths in best.items()}


def plausible_plans(problem: Problem, count: int) -> list[Plan]:
    """The best by a rough model, and some of the next."""
    plans = candidates(problem, tiles_of(problem.type))
    rows = columns_of([(problem, plan) for plan in plans])
    step = step_ns(rows["own_m"], rows["own_n"])
    resident = np.array([most_warps(*plan[:2], TYPES[problem.type]) for plan in plans])
    ranked = [plans[i] for i in np.argsort(predict(Machine(), rows, step, resident))]
    others = ranked[count // 2 : 2 * count]
    return ranked[: count // 2] + random.sample(others, min(count // 2, len(others)))


def plan_cases(kind: str, tiles: dict[tuple[str, int, int], Tile], sample: float) -> list[Case]:
    """The first type gets every problem. Rare plans are not worth their compile time."""
    problems = [
        Problem(kind, m, k, n)
        for shapes in SHAPES.values()
        for m, k in shapes
        for n in BATCH_SIZES
        if m * k * TYPES[kind] / 128 < LARGEST_BYTES
        and (kind == "q4_K" or random.random() < sample)
    ]
    plans = {problem: plausible_plans(problem, 14) for problem in problems}
    uses = Counter(plan for chosen in plans.values() for plan in chosen)
    cases: list[Case] = []
    for problem, chosen in plans.items():
        kept = [plan for plan in chosen if uses[plan] > 3 or plan == chosen[0]]
        kept += [plan for tile in tiles_of(kind) for plan in one_wave(problem, *tile)]
        cases.append((problem, None, (0, 0)))
        cases += [
            (problem, plan, tiles[kind, plan.own_m, plan.own_n][:2]) for plan in dict.fromkeys(kept)
        ]
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=float, default=0.3, help="of the other types' problems")
    arguments = parser.parse_args()
    random.seed(1)
    with tempfile.NamedTemporaryFile() as lock:
        tiles = find_tiles(Path(lock.name))
        cases = [case for kind in TYPES for case in plan_cases(kind, tiles, arguments.sample)]
        measured = measure(cases, Path(lock.name))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(FIELDS)
    for (problem, plan, _), (_, us) in measured.items():
        choice = (*plan, *tiles[problem.type, plan.own_m, plan.own_n]) if plan else [""] * 9
        writer.writerow([*problem, *choice, us])


if __name__ == "__main__":
    main()
