"""host.c from Python: a small q8_0 matrix times a vector, with ctypes and NumPy."""

import ctypes as c
import sys
from contextlib import ExitStack

import numpy as np

Q8_0, PRECISION_DEFAULT = 8, 0
M, K = 4, 32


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


qmat = c.CDLL("libqmat.so.0")
qmat.qmat_last_error.restype = c.c_char_p
floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
qmat.qmat_multiply.argtypes = [c.c_void_p, floats, c.c_uint64, c.c_int, floats]


def check(status: int) -> None:
    if status:
        sys.exit(qmat.qmat_last_error().decode(errors="replace"))


# Blocks as a GGUF file holds them: an f16 scale, then 32 signed bytes.
blocks = np.zeros(M, [("scale", "<f2"), ("codes", "i1", K)])
blocks["scale"] = 0.5
blocks["codes"][:, :3] = [[2, 0, 0], [0, 4, 0], [2, 2, 2], [-6, 0, 0]]
x, y = np.zeros(K, np.float32), np.empty(M, np.float32)
x[:3] = 1, 2, 3

context, device, weights = c.c_void_p(), c.c_void_p(), c.c_void_p()
matrix = WeightsParams(c.sizeof(WeightsParams), Q8_0, 2, (K, M), blocks=blocks.ctypes.data)
with ExitStack() as cleanup:
    check(qmat.qmat_context_create(None, c.byref(context)))
    cleanup.callback(qmat.qmat_context_destroy, context)
    check(qmat.qmat_device_open(context, None, c.byref(device)))
    cleanup.callback(qmat.qmat_device_close, device)
    check(qmat.qmat_weights_create(device, c.byref(matrix), c.byref(weights)))
    cleanup.callback(qmat.qmat_weights_destroy, weights)
    check(qmat.qmat_multiply(weights, x, 1, PRECISION_DEFAULT, y))
print(*(f"{value:.2f}" for value in y))
