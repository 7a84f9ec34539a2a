"""What lies on a device: tensors in buffers, and packed weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import Handle, InvalidError, Precision, check, enum_value, ffi, lib, struct, text

DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i64": np.int64}


def as_array(x: Any, dtype: Any = None) -> NDArray[Any]:
    """Contiguous, from what NumPy takes or from DLPack on the processor. Copied only if need be."""
    array = np.asarray(
        np.from_dlpack(x) if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray) else x
    )
    if array.dtype.kind not in "biuf":
        raise InvalidError(f"qmat takes real numbers, not {array.dtype}")
    return np.require(array, dtype or array.dtype.newbyteorder("="), ["C", "A"])


def type_of(array: NDArray[Any]) -> str:
    for name, dtype in DTYPES.items():
        if array.dtype == dtype:
            return name
    raise InvalidError(f"qmat has no type for {array.dtype}; convert it to float32")


def type_name(number: int) -> str:
    info = lib.qmat_type_get(number)
    return text(info.name) if info else {lib.QMAT_TYPE_I32: "i32", lib.QMAT_TYPE_I64: "i64"}[number]


def dense_strides(kind: str, shape: Sequence[int]) -> tuple[int, ...]:
    """With the size of the whole before them. The last is that of an element, or of a block."""
    number = enum_value("enum qmat_type", kind)
    if info := lib.qmat_type_get(number):
        weights, size = info.block_weights, info.block_bytes
    elif number in (lib.QMAT_TYPE_I32, lib.QMAT_TYPE_I64):
        weights, size = 1, np.dtype(DTYPES[type_name(number)]).itemsize
    else:
        raise InvalidError(f"{kind!r} is not a type")
    if not 1 <= len(shape) <= 4 or min(shape) < 0 or shape[-1] % weights:
        raise InvalidError(f"a {kind} tensor cannot have the shape {tuple(shape)}")
    lengths = [*shape[:-1], shape[-1] // weights]
    return tuple(size * math.prod(lengths[dim:]) for dim in range(len(shape) + 1))


class Tensor:
    """A strided view of a buffer. Device.empty() and Device.tensor() make one."""

    def __init__(
        self,
        owner: Handle,
        buffer: Any,
        type: str,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> None:
        self.nbytes, *dense = dense_strides(type, shape)
        self.type = type_name(enum_value("enum qmat_type", type))
        self.shape = tuple(shape)
        self.strides = tuple(dense if strides is None else strides)
        self.offset = offset
        self.contiguous = self.strides == tuple(dense)
        # To qmat.h, a stride of 0 means contiguous, and not repeated as it does to NumPy.
        if len(self.strides) != len(shape) or (not self.contiguous and min(self.strides) <= 0):
            raise InvalidError(f"the shape {self.shape} cannot have the strides {self.strides}")
        self._owner = owner
        self._struct = struct(
            "tensor",
            buffer=buffer,
            offset=offset,
            type=type,
            dims=len(shape),
            shape=self.shape[::-1],
            stride=self.strides[::-1],
        )

    def __repr__(self) -> str:
        return f"Tensor({self.type}, {self.shape})"

    def view(
        self, shape: Sequence[int], strides: Sequence[int] | None = None, offset: int = 0
    ) -> "Tensor":
        """The same memory, from `offset` on. Strides are in bytes, and None is contiguous."""
        return Tensor(
            self._owner, self._struct.buffer, self.type, shape, strides, self.offset + offset
        )

    def _host_memory(self, array: NDArray[Any]) -> Any:
        """The array's memory, if it can be copied to or from this tensor as it is."""
        if not self.contiguous or not array.flags.c_contiguous:
            raise InvalidError("only contiguous memory is copied; use the node copy for a view")
        if array.dtype not in (DTYPES.get(self.type, np.uint8), np.uint8):
            raise InvalidError(f"an array of {array.dtype} does not hold {self.type}")
        if array.nbytes != self.nbytes:
            raise InvalidError(f"the array has {array.nbytes} bytes, and {self} {self.nbytes}")
        return ffi.from_buffer(array)

    def write(self, values: Any) -> None:
        """Numbers; or, for a type that NumPy lacks, its bytes. Wait first for lists that use it."""
        data = self._host_memory(as_array(values, DTYPES.get(self.type)))
        check(lib.qmat_buffer_write(self._struct.buffer, self.offset, data, self.nbytes))

    def numpy(self) -> NDArray[Any]:
        """A copy; in float32 for a type that NumPy lacks. Wait first for lists that write it."""
        data = np.empty(self.nbytes, np.uint8)
        check(
            lib.qmat_buffer_read(
                self._struct.buffer, self.offset, self._host_memory(data), len(data)
            )
        )
        if self.type in DTYPES:
            return data.view(DTYPES[self.type]).reshape(self.shape)
        return decode(self._struct.type, data, self.shape)


def decode(number: int, blocks: NDArray[np.uint8], shape: Sequence[int]) -> NDArray[np.float32]:
    values = np.empty(shape, np.float32)
    result = ffi.from_buffer("float[]", values)
    check(lib.qmat_decode(number, ffi.from_buffer(blocks), values.size, result))
    return values


class Weights:
    """Packed weights of the shape (..., m, k). Device.weights() and Device.load() make them."""

    def __init__(self, owner: Handle, pointer: Any, dims: int, precision: Precision) -> None:
        info = lib.qmat_weights_get_info(pointer)
        self.type = type_name(info.type)
        self.shape = tuple(info.shape)[:dims][::-1]
        self.plugin = text(info.plugin)
        self.precision = precision
        self._owner, self._pointer = owner, pointer

    def __repr__(self) -> str:
        return f"Weights({self.type}, {self.shape}, on {self.plugin})"

    @property
    def T(self) -> "Transposed":
        """For `x @ weights.T`."""
        return Transposed(self)

    def multiply(self, x: Any, precision: Precision | None = None) -> NDArray[np.float32]:
        """(..., k) to (..., m), by default at the precision that the weights were made for."""
        if len(self.shape) != 2:
            raise InvalidError(f"{self} is not one matrix; use a List")
        x = as_array(x, np.float32)
        m, k = self.shape
        if x.shape[-1:] != (k,):
            raise InvalidError(f"x has the shape {x.shape}, and its last length must be {k}")
        y = np.empty((*x.shape[:-1], m), np.float32)
        level = enum_value("enum qmat_precision", precision or self.precision)
        source, result = ffi.from_buffer("float[]", x), ffi.from_buffer("float[]", y)
        check(lib.qmat_multiply(self._pointer, source, math.prod(x.shape[:-1]), level, result))
        return y


class Transposed:
    __array_ufunc__ = None  # so that NumPy leaves `@` to us

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def __rmatmul__(self, x: Any) -> NDArray[np.float32]:
        return self._weights.multiply(x)
