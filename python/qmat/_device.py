"""Devices, and all that puts data on one."""

import functools
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ._gguf import GGUF, StoredTensor
from ._library import Handle, Precision, c_string, check, each, enum_names, ffi, lib, struct, text
from ._tensors import Tensor, Weights, as_array, dense_strides, type_of

LEVELS = {lib.QMAT_LOG_WARNING: logging.WARNING, lib.QMAT_LOG_INFO: logging.INFO}


@ffi.callback("void(void *, enum qmat_log_level, const char *)")
def _log(_data: Any, level: int, message: Any) -> None:
    logging.getLogger("qmat").log(LEVELS.get(level, logging.DEBUG), "%s", text(message))


@functools.cache
def _context() -> Handle:
    params = struct("context_params", log=_log)
    return Handle("context", lib.qmat_context_create, lib.qmat_context_destroy, params, needs=_log)


@dataclass(frozen=True)
class DeviceInfo:
    id: str
    runtime: str
    name: str
    driver: str
    kind: str  # "discrete", "integrated", "cpu" or "software"
    memory_bytes: int


def _describe(info: Any) -> DeviceInfo:
    kinds = {
        number: name for name, number in enum_names(ffi.typeof("enum qmat_device_kind")).items()
    }
    return DeviceInfo(
        text(info.id),
        text(info.runtime),
        text(info.name),
        text(info.driver),
        kinds[info.kind],
        info.memory_bytes,
    )


def devices() -> list[DeviceInfo]:
    """Best first."""
    return [_describe(info) for info in each(lib.qmat_device_at, _context().pointer)]


class Device:
    """`name` is an id, a runtime or part of a device's name. For None, the variables QMAT_DEVICE,
    QMAT_PLUGIN and QMAT_SETTINGS count, and then the best device with all its plugins."""

    def __init__(
        self, name: str | None = None, plugin: str | None = None, settings: str | None = None
    ) -> None:
        strings = {"device": c_string(name), "plugin": c_string(plugin)}
        strings["settings"] = c_string(settings)
        context = _context()
        arguments = context.pointer, struct("device_params", **strings)
        self._handle = Handle(
            "device", lib.qmat_device_open, lib.qmat_device_close, *arguments, needs=context
        )
        self.info = _describe(lib.qmat_device_get_info(self._handle.pointer))

    def __repr__(self) -> str:
        return f"Device({self.info.id!r}, {self.info.name})"

    def _create(self, kind: str, *arguments: Any, create: Any = None) -> Handle:
        create = create or getattr(lib, f"qmat_{kind}_create")
        destroy = getattr(lib, f"qmat_{kind}_destroy")
        return Handle(kind, create, destroy, self._handle.pointer, *arguments, needs=self._handle)

    def free_memory(self) -> int:
        """An estimate, in bytes."""
        result = ffi.new("uint64_t *")
        check(lib.qmat_device_get_free_memory(self._handle.pointer, result))
        return result[0]

    def empty(self, shape: Sequence[int], type: str = "f32") -> Tensor:
        """A tensor with undefined contents."""
        buffer = self._create("buffer", dense_strides(type, shape)[0])
        return Tensor(buffer, buffer.pointer, type, shape)

    def tensor(self, values: Any) -> Tensor:
        """A copy of a stored tensor, or of an array of float32, float16, int32 or int64."""
        data, kind, shape = _contents(values)
        made = self.empty(shape, kind)
        check(lib.qmat_buffer_write(made._struct.buffer, 0, ffi.from_buffer(data), data.nbytes))
        return made

    def weights(self, values: Any, precision: Precision = "default") -> Weights:
        """Packs a stored tensor, or an array of float32 or float16. `precision` is the strictest
        that will be asked of them."""
        data, kind, shape = _contents(values)
        dense_strides(kind, shape)  # refuses a shape that the struct cannot hold
        blocks = ffi.from_buffer(data)
        fields = {"type": kind, "dims": len(shape), "shape": shape[::-1], "blocks": blocks}
        made = self._create("weights", struct("weights_params", strictest=precision, **fields))
        return Weights(made, made.pointer, len(shape), precision)

    def weights_for(self, blocks: Tensor, precision: Precision = "default") -> Weights:
        """Unwritten weights of a tensor's type and shape, for List.pack()."""
        fields = {"type": blocks._struct.type, "dims": len(blocks.shape), "ops": lib.QMAT_OP_PACK}
        params = struct("weights_params", strictest=precision, shape=blocks.shape[::-1], **fields)
        made = self._create("weights", params)
        return Weights(made, made.pointer, len(blocks.shape), precision)

    def load(
        self,
        file: GGUF,
        skip: Collection[str] = (),
        precision: Precision = "default",
        progress: Callable[[int, int], object] | None = None,
        verify: bool = False,
    ) -> dict[str, Any]:
        """Weights for each matrix of a file, and a Tensor for each vector and bias, by name.

        Types that no op takes, such as i8, are left out. `progress` gets the bytes that are done
        and their total, and may raise to cancel. All memory goes with the last of the results.
        """
        raised: list[BaseException] = []

        def keep(_kind: object, error: BaseException, _traceback: object) -> None:
            raised.append(error)

        @ffi.callback("uint32_t(void *, const struct qmat_gguf_tensor *, uint32_t)", onerror=keep)
        def place(_data: Any, tensor: Any, usual: int) -> int:
            is_known = tensor.type in ffi.typeof("enum qmat_type").elements
            return 0 if text(tensor.name) in skip or (tensor.data and not is_known) else usual

        @ffi.callback("bool(void *, uint64_t, uint64_t)", onerror=keep)
        def report(_data: Any, done: int, total: int) -> bool:
            if progress:
                progress(done, total)
            return not raised

        params = struct(
            "model_params", place=place, progress=report, strictest=precision, verify=verify
        )
        try:
            model = self._create("model", file._handle.pointer, params, create=lib.qmat_model_load)
        finally:
            if raised:
                raise raised[0] from None

        loaded: dict[str, Any] = {}
        for name, stored in file.tensors.items():
            if weights := lib.qmat_model_get_weights(model.pointer, stored._pointer.name):
                loaded[name] = Weights(model, weights, len(stored.shape), precision)
            elif view := lib.qmat_model_get_tensor(model.pointer, stored._pointer.name):
                shape = tuple(view.shape)[: view.dims][::-1]
                loaded[name] = Tensor(model, view.buffer, str(stored.type), shape)
        return loaded


def _contents(values: Any) -> tuple[Any, str, tuple[int, ...]]:
    if isinstance(values, StoredTensor):
        return values.blocks, str(values.type), values.shape
    array = as_array(values)
    return array, type_of(array), array.shape
