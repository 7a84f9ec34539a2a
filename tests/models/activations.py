"""Multiplies each weight matrix of a real model by its own activations, and checks the error.

MODEL is a GGUF file of the Llama or GPT-2 architecture, in any type. It reads a text of 40 tokens.
Its matrices are quantized again and given to libqmat, which must be in reach of the dynamic linker.
QMAT_DEVICE and QMAT_SETTINGS apply.
"""

import argparse
import ctypes as c
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
from forward import Model

TEXT = (
    "The history of the city goes back more than two thousand years. It began as a small market "
    "town on the river, and by the end of the last century it had become one of the largest ports."
)
TOKENS = 40
# SmolLM2-135M and GPT-2 have 2.1 and 2.2. A wrong forward pass has over 6.
MAX_LOSS = 3
# The enum's value, and the error bound of qmat.h.
PRECISIONS = {"fast": (-1, 1e-2), "default": (0, 1e-3), "exact": (1, 1e-5)}
BATCH_SIZES = [1, 4, TOKENS]


class WeightsParams(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("type", c.c_int),
        ("dims", c.c_uint32),
        ("shape", c.c_uint64 * 4),
        ("ops", c.c_uint64),
        ("strictest", c.c_int),
        ("blocks", c.c_void_p),
    ]


class Device:
    """Served by one plugin alone."""

    def __init__(self, plugin: str) -> None:
        self.qmat = c.CDLL("libqmat.so.0")
        self.qmat.qmat_last_error.restype = c.c_char_p
        floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
        self.qmat.qmat_multiply.argtypes = [c.c_void_p, floats, c.c_uint64, c.c_int, floats]
        context, self.handle = c.c_void_p(), c.c_void_p()
        os.environ["QMAT_PLUGIN"] = plugin
        self.call("context_create", None, c.byref(context))
        self.call("device_open", context, None, c.byref(self.handle))

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.qmat, f"qmat_{name}")(*arguments):
            sys.exit(self.qmat.qmat_last_error().decode(errors="replace"))

    @contextmanager
    def weights(self, blocks: np.ndarray, kind: int, k: int) -> Iterator[c.c_void_p]:
        params = WeightsParams(c.sizeof(WeightsParams), kind, 2, (k, len(blocks)), strictest=1)
        params.blocks = blocks.ctypes.data
        handle = c.c_void_p()
        self.call("weights_create", self.handle, c.byref(params), c.byref(handle))
        yield handle
        self.qmat.qmat_weights_destroy(handle)


def reference(w: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The product in float64, and each token's denominator: see "How results are judged"."""
    w, x = w.astype(np.float64), x.astype(np.float64)
    y = x @ w.T
    norms = np.linalg.norm(y, axis=1)
    cancels = norms < np.sqrt(np.square(x) @ np.square(w).sum(0)) / 2
    norms[cancels] = np.linalg.norm(np.abs(x[cancels]) @ np.abs(w).T, axis=1)
    return y, norms


class Checker:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.device = Device(options.plugin)
        # By type, precision and batch size: each matrix's worst error and its name.
        self.errors: dict[tuple[str, str, int], list[tuple[float, str]]] = {}

    def observe(self, name: str, w: np.ndarray, x: np.ndarray) -> None:
        if re.search(self.options.select, name):
            for kind in self.options.types:
                self.check(name, kind, w, np.ascontiguousarray(x))

    def check(self, name: str, kind: str, w: np.ndarray, x: np.ndarray) -> None:
        number = gguf.GGMLQuantizationType[kind.upper()]
        blocks = gguf.quantize(w, number)
        expected, norms = reference(gguf.dequantize(blocks, number), x)
        with self.device.weights(blocks, number, w.shape[1]) as weights:
            for precision in self.options.precisions:
                for n in BATCH_SIZES:
                    tokens = max(n, self.options.small_batch_tokens // n * n)
                    y = np.full((tokens, len(w)), np.nan, np.float32)
                    for i in range(0, tokens, n):
                        level = PRECISIONS[precision][0]
                        self.device.call("multiply", weights, x[i : i + n], n, level, y[i : i + n])
                    errors = np.linalg.norm(y - expected[:tokens], axis=1) / norms[:tokens]
                    worst = float(np.nan_to_num(errors, nan=np.inf).max())
                    self.errors.setdefault((kind, precision, n), []).append((worst, name))

    def report(self) -> bool:
        failed = 0
        print(f"{'type':6}{'precision':11}{'n':>2}  matrices  missed  worst error")
        for (kind, precision, n), errors in self.errors.items():
            missed = sum(error > PRECISIONS[precision][1] for error, _ in errors)
            error, name = max(errors)
            print(f"{kind:6}{precision:11}{n:2}{len(errors):10}{missed:8}  {error:.1e} in {name}")
            failed += missed
        return bool(self.errors) and not failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("plugin", metavar="PLUGIN", help="the one that must serve")
    parser.add_argument("--types", nargs="+", default=["q8_0", "q4_0"], metavar="TYPE")
    parser.add_argument("--precisions", nargs="+", default=list(PRECISIONS), choices=PRECISIONS)
    parser.add_argument("--select", default="", metavar="REGEX", help="of the matrices' names")
    parser.add_argument(
        "--small-batch-tokens",
        type=int,
        default=TOKENS,
        choices=range(1, TOKENS + 1),
        metavar="COUNT",
        help="how many of the tokens go through the batches of 1 and 4",
    )
    options = parser.parse_args()

    model, checker = Model(options.model), Checker(options)
    loss = model.loss(model.tokenize(TEXT)[:TOKENS], checker.observe)
    passed = checker.report()
    if not loss < MAX_LOSS:
        sys.exit(f"the model does not predict the text (loss {loss:.1f}): no real activations")
    sys.exit(0 if passed else "some results miss their bound, or no matrix was selected")


if __name__ == "__main__":
    main()
