"""The example plugin serves single tokens inside llama.cpp, and others the prompt.

It must be in QMAT_PLUGIN_PATH. The predictions are compared with those of ggml's CPU back end.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "ggml"))

import models
import programs
import tiny_models

CASE = models.Case("attention on", "", placement="-fa on")


def shapes(log, verb):
    """The m, n and k of the products on q4_0 that the plugin accepts, or leaves."""
    found = re.findall(rf"example {verb} q4_0 at m=(\d+) n=(\d+) k=(\d+)", log)
    return {tuple(map(int, shape)) for shape in found}


def matrices(shape_set):
    return {(m, k) for m, _, k in shape_set}


def main():
    arguments = programs.argument_parser(__doc__).parse_args()
    os.environ["GGML_QMAT_VERBOSE"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny_models.write(folder, "llama")
        expected, _ = models.observe(folder, "llama", CASE, on_cpu=True)
        got, log = models.observe(folder, "llama", CASE, on_cpu=False)
    accepted, left = shapes(log, "accepts"), shapes(log, "leaves")
    layer = tiny_models.layer_shapes(tiny_models.MODELS["llama"])
    every_matrix = {shape for shape in layer.values() if len(shape) == 2}
    error = models.error(got, expected)
    print(f"error {error:.4f}; accepted {sorted(accepted)}; left {sorted(left)}")

    assert programs.uses_device(log, arguments.device), programs.tail(log)
    assert "setting example aside" not in log
    assert {n for _, n, _ in accepted} == {1} and min(n for _, n, _ in left) > 1
    # A layer's products are all fused. The plugin has no packing, so the weights are the others'.
    assert matrices(accepted) >= every_matrix and matrices(left) >= every_matrix
    assert error <= CASE.bound and programs.most_splits(log) <= 2


if __name__ == "__main__":
    main()
