"""The NVIDIA plugin chooses the same plans as bench/plans/model.py, its cost model in Python.

Its argument is record.test, which must find the described RTX 3070.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).parents[2]
sys.path.insert(0, str(TOP / "bench/plans"))

import model  # noqa: E402
import numpy as np  # noqa: E402

LAYERS = [(4096, 4096), (4096, 14336), (768, 2048), (64, 256)]  # of record.c, as m and k
FITTED = (TOP / "plugins/vulkan-nvidia-coopmat2/fitted.c").read_text(encoding="utf-8")
MACHINE = model.Machine(**{name: float(x) for name, x in re.findall(r"\.(\w+) = (.+)F,", FITTED)})


def fitted_tiles(kind):
    rows = re.findall(r"\{([\d, ]+)\}", FITTED.split(f"[LIKE_{kind.upper()}]")[1].split("[")[0])
    fields = [tuple(map(int, row.split(","))) for row in rows]
    return {row[:2]: row[4:] for row in fields}


def cheapest(problem):
    """Several plans may cost the same."""
    tiles = fitted_tiles(problem.type)
    plans = model.candidates(problem, list(tiles))
    resident, step = np.array([tiles[plan[:2]] for plan in plans]).T
    rows = model.columns_of([(problem, plan) for plan in plans])
    times = model.predict(MACHINE, rows, step, resident)
    return {plan for plan, ns in zip(plans, times, strict=True) if ns < times.min() * (1 + 1e-6)}


def recorded(kind, n):
    settings = f"vulkan.compute_units={model.SMS},mat_vec.limit=0"
    output = subprocess.check_output(
        [sys.argv[1], "RTX 3070", "packed", kind, "default", str(n)],
        env=os.environ | {"QMAT_SETTINGS": settings},
        text=True,
    )
    for line in re.findall(r"^kernel mma:(.*)", output, re.MULTILINE):
        it = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}
        m, n = it["TILE_M"] // it["SUBTILE_M"], it["TILE_N"] // it["SUBTILE_N"]
        k = it["THREADS"] // (32 * m * n)
        yield model.Plan(it["SUBTILE_M"], it["SUBTILE_N"], m, n, k, it["SPLITS"])


for kind in model.TYPES:
    for n in (3, 16, 29, 33, 64, 200, 512, 700):
        found = set(recorded(kind, n))
        expected = [cheapest(model.Problem(kind, m, k, n)) for m, k in LAYERS]
        if not all(found & plans for plans in expected) or found - set().union(*expected):
            sys.exit(f"{kind} at n={n}: the plugin took {found}, and the model {expected}")
