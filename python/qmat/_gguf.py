"""GGUF files, through libqmat-gguf."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import Handle, c_string, check, each, ffi, lib, text
from ._tensors import decode


class StoredTensor:
    """A tensor in a file, which stays mapped while this or its bytes are in use."""

    def __init__(self, file: Handle, pointer: Any) -> None:
        self.name = text(pointer.name)
        self.type = text(pointer.type_name) if pointer.type_name else None  # if it is unknown
        self.shape: tuple[int, ...] = tuple(pointer.shape)[: pointer.dims][::-1]
        self._file, self._pointer = file, pointer

    def __repr__(self) -> str:
        return f"StoredTensor({self.name!r}, {self.type}, {self.shape})"

    def verify(self) -> None:
        """Raises if the type is unknown, or if a scale or a float is NaN, infinite or huge."""
        check(lib.qmat_gguf_verify(self._pointer))

    @property
    def blocks(self) -> NDArray[np.uint8]:
        """The file's bytes, read-only and not copied. The last axis is a row's."""
        if self.type is None:
            self.verify()
        memory = ffi.gc(self._pointer.data, lambda _, file=self._file: None)
        data = np.frombuffer(memoryview(ffi.buffer(memory, self._pointer.bytes)).toreadonly(), "u1")
        return data.reshape(*self.shape[:-1], len(data) // max(math.prod(self.shape[:-1]), 1))

    def decode(self, rows: Any = None) -> NDArray[np.float32]:
        """The weights; or those of the rows that an index, a slice or an array of them selects."""
        blocks = self.blocks
        if rows is not None:
            blocks = blocks.reshape(-1, blocks.shape[-1])[rows]
        shape = (*blocks.shape[:-1], self._pointer.shape[0])
        return decode(self._pointer.type, np.ascontiguousarray(blocks), shape)


class Metadata(Mapping[str, Any]):
    """A value is converted when it is asked for, since a vocabulary takes a moment."""

    def __init__(self, file: Handle) -> None:
        self._file = file
        self._keys = {text(key): key for key in each(lib.qmat_gguf_key_at, file.pointer)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, key: str) -> Any:
        value = ffi.new("struct qmat_gguf_value *")
        check(lib.qmat_gguf_get(self._file.pointer, self._keys[key], value))
        return self._convert(value)

    def _convert(self, value: Any) -> Any:
        if value.kind == lib.QMAT_GGUF_ARRAY:
            element, items = ffi.new("struct qmat_gguf_value *"), []
            while lib.qmat_gguf_next(self._file.pointer, value, element):
                items.append(self._convert(element))
            return items
        if value.kind == lib.QMAT_GGUF_STRING:
            # Tokens need not be UTF-8, and encode(errors="surrogateescape") gives their bytes.
            return ffi.unpack(value.data, value.count).decode(errors="surrogateescape")
        if value.kind in (lib.QMAT_GGUF_F32, lib.QMAT_GGUF_F64):
            return value.real
        if value.kind == lib.QMAT_GGUF_BOOL:
            return bool(value.integer)
        return value.integer % 2**64 if value.kind == lib.QMAT_GGUF_U64 else value.integer


class GGUF:
    """A model's file, or all parts of the split model that the path belongs to."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = Handle("gguf", lib.qmat_gguf_open, lib.qmat_gguf_close, c_string(path))
        self.metadata: Mapping[str, Any] = Metadata(self._handle)
        found = each(lib.qmat_gguf_tensor_at, self._handle.pointer)
        self.tensors = {text(at.name): StoredTensor(self._handle, at) for at in found}
