"""Fits the NVIDIA planner's cost model to the times from sweep.py, and prints fitted.c.

Some models' shapes are held out. How well the model chooses on those goes to standard error.
"""

import argparse
import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from model import (
    DECODE_NS,
    LOAD_NS,
    PRODUCT_NS,
    TYPES,
    Machine,
    Plan,
    Problem,
    Tile,
    candidates,
    columns_of,
    predict,
    resident_warps,
    step_ns,
)
from scipy.optimize import least_squares
from sweep import SHAPES, tiles_of

HELD_OUT = {shape for name in ("gemma3-12b", "qwen2-7b", "llama2-13b") for shape in SHAPES[name]}
# How strongly each constant is drawn to its guess, so that a few timings cannot move it far.
PRIOR_WEIGHT = 0.15


class Sweep:
    def __init__(self, path: Path) -> None:
        self.tiles: dict[tuple[str, int, int], Tile] = {}
        self.planner: dict[Problem, float] = {}  # the time of the plugin's own choice
        self.indices: dict[Problem, list[int]] = defaultdict(list)
        self.pairs: list[tuple[Problem, Plan]] = []
        times: list[float] = []
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                problem = Problem(row["type"], *(int(row[name]) for name in "mkn"))
                if not row["own_m"]:
                    self.planner[problem] = float(row["us"])
                    continue
                plan = Plan(*(int(row[name]) for name in Plan._fields))
                tile = Tile(*(int(row[name]) for name in Tile._fields))
                self.tiles[problem.type, plan.own_m, plan.own_n] = tile
                self.indices[problem].append(len(times))
                self.pairs.append((problem, plan))
                times.append(float(row["us"]))
        self.us = np.array(times)
        self.columns = columns_of(self.pairs)
        self.keys = sorted(self.tiles)
        self.tile_of_row = np.array(
            [self.keys.index((it.type, *plan[:2])) for it, plan in self.pairs]
        )
        self.resident = resident_warps(np.array([self.tiles[key].registers for key in self.keys]))

    def predict(self, machine: Machine, steps: np.ndarray) -> np.ndarray:
        at = self.tile_of_row
        return predict(machine, self.columns, steps[at], self.resident[at]) / 1e3


def fit(sweep: Sweep) -> tuple[Machine, np.ndarray]:
    """A step costs so much for each row decoded, each product and each token loaded. Each warp tile
    then has a factor of its own, for what the compiler makes of it."""
    kinds = np.array([list(TYPES).index(kind) for kind, _, _ in sweep.keys])
    own_m, own_n = np.array([key[1:] for key in sweep.keys]).T
    guesses = np.array(
        [*Machine(), PRODUCT_NS, LOAD_NS, *[DECODE_NS] * len(TYPES), *[1] * len(kinds)]
    )
    first_factor = len(guesses) - len(kinds)

    def unpack(logs: np.ndarray) -> tuple[Machine, np.ndarray]:
        values = guesses * np.exp(logs)
        product, load, *decode = values[len(Machine._fields) : first_factor]
        steps = step_ns(own_m, own_n, product, load, np.array(decode)[kinds])
        return Machine(*values[: len(Machine._fields)]), steps * values[first_factor:]

    # Only the order of a problem's plans matters, and most of all that of the fast ones.
    weights = np.zeros_like(sweep.us)
    groups = np.zeros(len(weights), int)
    for group, (problem, at) in enumerate(sweep.indices.items()):
        groups[at] = group
        weights[at] = (problem[1:3] not in HELD_OUT) * (sweep.us[at].min() / sweep.us[at]) ** 3

    def residuals(logs: np.ndarray) -> np.ndarray:
        errors = np.log(sweep.predict(*unpack(logs)) / sweep.us)
        means = np.bincount(groups, weights * errors) / (np.bincount(groups, weights) + 1e-9)
        return np.append(weights * (errors - 0.7 * means[groups]), PRIOR_WEIGHT * logs)

    return unpack(least_squares(residuals, 0 * guesses, loss="soft_l1", f_scale=0.05, ftol=1e-4).x)


def judge(sweep: Sweep, predicted: np.ndarray) -> None:
    """Times as multiples of the best that was measured: the geometric mean, and the worst."""
    print("| shapes | problems | this fit | worst | the plugin then | worst |", file=sys.stderr)
    for name, held_out in ("fitted", False), ("held out", True):
        chosen, planned = [], []
        for problem, at in sweep.indices.items():
            allowed = set(candidates(problem, tiles_of(problem.type)))
            timed = [i for i in at if sweep.pairs[i][1] in allowed]
            if timed and (problem[1:3] in HELD_OUT) == held_out:
                best = min(sweep.us[at].min(), sweep.planner[problem])
                choice = min(timed, key=predicted.item)
                chosen.append(sweep.us[choice] / best)
                planned.append(sweep.planner[problem] / best)
        cells = [f"{geometric_mean(it):.3f} | {max(it):.2f}" for it in (chosen, planned)]
        print(f"| {name} | {len(chosen)} | {' | '.join(cells)} |", file=sys.stderr)


def print_source(sweep: Sweep, machine: Machine, steps: np.ndarray) -> None:
    print("/* Generated by bench/plans/fit.py from a sweep on an H100; do not edit. */")
    print('#include "costs.h"\n\n/* clang-format off */\nconst struct machine machine = {')
    for name, value in machine._asdict().items():
        print(f"    .{name} = {value:#.3g}F,".replace(".F", ".0F"))
    print("};\n\n/* rows, tokens, w_prefetch, x_prefetch, resident_warps, step_ns */")
    print("const struct warp_tile warp_tiles[FORMAT_CLASSES][MAX_WARP_TILES] = {")
    for kind in TYPES:
        print(f"    [LIKE_{kind.upper()}] = {{")
        for key, resident, step in zip(sweep.keys, sweep.resident, steps, strict=True):
            if key[0] == kind:
                fields = [*key[1:], *sweep.tiles[key][:2], resident, round(step)]
                print(f"        {{{', '.join(map(str, fields))}}},")
        print("    },")
    print("};\n/* clang-format on */")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    sweep = Sweep(parser.parse_args().times)
    machine, steps = fit(sweep)
    judge(sweep, sweep.predict(machine, steps))
    print_source(sweep, machine, steps)


if __name__ == "__main__":
    main()
