"""GGUF weights times activations, on any GPU.

    weights = qmat.Device().weights(qmat.GGUF("model.gguf").tensors["blk.0.attn_q.weight"])
    y = x @ weights.T

Shapes and strides are in NumPy's order, which is the reverse of qmat.h's. An object keeps alive all
that it needs, so objects may be dropped in any order.
"""

from ._device import Device, DeviceInfo, devices
from ._gguf import GGUF, StoredTensor
from ._library import (
    DeviceLostError,
    Error,
    InvalidError,
    OutOfMemoryError,
    Precision,
    UnsupportedError,
    WaitTimeoutError,
    version,
)
from ._lists import List, Output, node_names
from ._tensors import Tensor, Weights

__version__ = version()

__all__ = [
    "GGUF",
    "Device",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "InvalidError",
    "List",
    "OutOfMemoryError",
    "Output",
    "Precision",
    "StoredTensor",
    "Tensor",
    "UnsupportedError",
    "WaitTimeoutError",
    "Weights",
    "devices",
    "node_names",
]
