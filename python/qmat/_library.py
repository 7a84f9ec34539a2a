"""The C libraries: their errors, structs and enums, and the lifetime of their objects.

cffi releases the GIL during every call.
"""

import functools
import itertools
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from ._ffi import ffi  # type: ignore[import-not-found]

# libqmat comes with it. Plugins and their threads use both until the process ends.
lib = ffi.dlopen(
    str(Path(__file__).parent / "lib/libqmat-gguf.so.0"), os.RTLD_NOW | os.RTLD_NODELETE
)

Precision = Literal["fast", "default", "exact"]


class Error(Exception):
    """Any failure of qmat. It is raised itself for one of a driver or of the system."""


class InvalidError(Error, ValueError):
    """A wrong argument, or a damaged file."""


class UnsupportedError(Error):
    """A valid request that no plugin or device here can serve."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on the device."""


class DeviceLostError(Error):
    """Drop the device and its objects, and open it again."""


class WaitTimeoutError(Error, TimeoutError):
    """The work is still running."""


ERRORS: dict[int, type[Error]] = {
    lib.QMAT_INVALID: InvalidError,
    lib.QMAT_UNSUPPORTED: UnsupportedError,
    lib.QMAT_NO_MEMORY: OutOfMemoryError,
    lib.QMAT_DEVICE_LOST: DeviceLostError,
    lib.QMAT_TIMEOUT: WaitTimeoutError,
}


def text(pointer: Any) -> str:
    return str(ffi.string(pointer), errors="backslashreplace")


def c_string(value: str | os.PathLike[str] | None) -> Any:
    if value is None:
        return ffi.NULL
    if b"\0" in os.fsencode(value):
        raise InvalidError(f"{value!r} holds a zero byte")
    return ffi.new("char[]", os.fsencode(value))


def version() -> str:
    return text(lib.qmat_version())


def check(status: int) -> None:
    if status:
        raise ERRORS.get(status, Error)(text(lib.qmat_last_error()))


def each(item_at: Callable[..., Any], *owner: Any) -> Iterator[Any]:
    """What a function such as qmat_device_at() gives, up to its NULL."""
    return itertools.takewhile(bool, (item_at(*owner, index) for index in itertools.count()))


@functools.cache
def enum_names(enum: Any) -> dict[str, int]:
    """In lower case, without their common start: "q4_k" for QMAT_TYPE_Q4_K."""
    start = os.path.commonprefix(list(enum.relements)).rindex("_") + 1
    return {name[start:].lower(): value for name, value in enum.relements.items()}


def enum_value(enum: Any, name: str) -> int:
    names = enum_names(ffi.typeof(enum) if isinstance(enum, str) else enum)
    try:
        return names[name.strip().lower()]
    except KeyError:
        raise InvalidError(f"{name!r} is none of {', '.join(names)}") from None


def struct(name: str, /, **fields: Any) -> Any:
    """With its size set, and names for enums. The caller keeps alive what it points to."""
    kind = ffi.typeof(f"struct qmat_{name}")
    members = dict(kind.fields)
    made = ffi.new(f"struct qmat_{name} *", {"size": ffi.sizeof(kind)})
    for field, value in fields.items():
        if field not in members or field == "size":
            raise InvalidError(f"{field!r} is none of {', '.join(list(members)[1:])}")
        if members[field].type.kind == "enum" and isinstance(value, str):
            value = enum_value(members[field].type, value)
        setattr(made, field, value)
    return made


def _destroy(destroy: Callable[[Any], None], pointer: Any, *_needed: object) -> None:
    destroy(pointer)


class Handle:
    """Creates a C object, and destroys it when the handle goes.

    The finalizer holds what the object needs, so that goes later, even out of a reference cycle.
    At exit, objects are left to the system, but for those that may still be running.
    """

    def __init__(
        self,
        kind: str,
        create: Callable[..., int],
        destroy: Callable[[Any], None],
        *arguments: Any,
        needs: object = None,
        runs: bool = False,
    ) -> None:
        result = ffi.new(f"qmat_{kind} **")
        check(create(*arguments, result))
        self.pointer = result[0]
        weakref.finalize(self, _destroy, destroy, self.pointer, needs).atexit = runs
