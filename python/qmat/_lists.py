"""Lists of ops, which are recorded once and submitted any number of times."""

import math
import threading
import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import NDArray

from ._device import Device
from ._library import (
    Handle,
    InvalidError,
    Precision,
    check,
    enum_names,
    enum_value,
    ffi,
    lib,
    struct,
)
from ._tensors import Tensor, Weights

# The struct of each node that has parameters.
PARAMS = {
    "scale": "scale_params",
    "activation": "activation_params",
    "glu": "activation_params",
    "rms_norm": "norm_params",
    "layer_norm": "norm_params",
    "l2_norm": "norm_params",
    "reduce": "reduce_params",
    "router": "router_params",
    "rope": "rope_params",
    "norm_rope": "rope_params",
    "softmax": "softmax_params",
    "attention": "softmax_params",
}

WAIT_SECONDS = 0.1  # at a time, so that Ctrl-C is heard


def node_names() -> list[str]:
    """What List.node() takes. qmat.h gives each one's sources, parameters and error bound."""
    return list(enum_names(ffi.typeof("enum qmat_opcode")))


def _pointer(operand: Tensor | Weights | None) -> Any:
    if operand is None:
        return ffi.NULL
    return operand._pointer if isinstance(operand, Weights) else operand._struct


@dataclass
class Output:
    """One product of List.fused_mul_mat() and its epilogue: qmat.h's struct qmat_fused_output.
    `activation` and `rope` hold the parameters of those nodes."""

    weights: Weights
    y: Tensor
    _: KW_ONLY
    bias: Tensor | None = None
    gate: Weights | None = None
    gate_bias: Tensor | None = None
    activation: Mapping[str, Any] | None = None
    rope: Mapping[str, Any] | None = None
    head_size: int = 0
    positions: Tensor | None = None
    factors: Tensor | None = None
    residual: Tensor | None = None
    indices: Tensor | None = None

    def _fields(self) -> dict[str, Any]:
        def convert(name: str, value: Any) -> Any:
            if isinstance(value, Mapping):
                return struct(f"{name}_params", **value)
            return value if name == "head_size" else _pointer(value)

        return {name: convert(name, value) for name, value in vars(self).items()}


class List:
    """It keeps alive all that its ops name, until it is reset. Any thread may call it."""

    def __init__(self, device: Device) -> None:
        self._operands: list[object] = []
        self._lock = threading.Lock()
        self._handle = Handle(
            "list",
            lib.qmat_list_create,
            lib.qmat_list_destroy,
            device._handle.pointer,
            needs=(device._handle, self._operands),
            runs=True,
        )

    def _call(self, function: Any, *arguments: Any, keeps: object = None) -> None:
        with self._lock:
            if keeps is not None:
                self._operands.append(keeps)
            check(function(self._handle.pointer, *arguments))

    def mul_mat(
        self, y: Tensor, w: Weights | Tensor, x: Tensor, precision: Precision = "default"
    ) -> None:
        """y = x @ w.T, with w broadcast over the batch dimensions."""
        matrix = {"weights" if isinstance(w, Weights) else "w": _pointer(w)}
        op = struct("mul_mat", x=x._struct, y=y._struct, precision=precision, **matrix)
        self._call(lib.qmat_list_mul_mat, op, keeps=(y, w, x))

    def mul_mat_id(
        self, y: Tensor, w: Weights, x: Tensor, ids: Tensor, precision: Precision = "default"
    ) -> None:
        """y[j, u] = x[j, u or 0] @ w[ids[j, u]].T"""
        tensors = {"x": x._struct, "ids": ids._struct, "y": y._struct}
        op = struct("mul_mat_id", weights=w._pointer, precision=precision, **tensors)
        self._call(lib.qmat_list_mul_mat_id, op, keeps=(y, w, x, ids))

    def fused_mul_mat(
        self,
        x: Tensor,
        *outputs: Output,
        norm_epsilon: float | None = None,
        norm_weight: Tensor | None = None,
        precision: Precision = "default",
    ) -> None:
        """Up to four products on x; or, with `norm_epsilon`, on its RMS norm."""
        fields = [output._fields() for output in outputs]
        structs = [struct("fused_output", **members) for members in fields]
        norm = ffi.NULL if norm_epsilon is None else struct("norm_params", epsilon=norm_epsilon)
        inputs = {"x": x._struct, "norm": norm, "norm_weight": _pointer(norm_weight)}
        op = struct("fused_mul_mat", precision=precision, outputs=structs, **inputs)
        operands = [list(vars(output).values()) for output in outputs]
        self._call(lib.qmat_list_fused_mul_mat, op, keeps=(x, norm_weight, operands))

    def experts(
        self,
        y: Tensor,
        x: Tensor,
        *,
        activation: Mapping[str, Any],
        precision: Precision = "default",
        **operands: Tensor | Weights | None,
    ) -> None:
        """The feed-forward part of a mixture of experts. The keywords are the members of qmat.h's
        struct qmat_experts: ids, router_weights, gate, up and down; any biases, and a residual."""
        fields = {name: _pointer(operand) for name, operand in {"y": y, "x": x, **operands}.items()}
        params = struct("activation_params", **activation)
        op = struct("experts", precision=precision, activation=params, **fields)
        self._call(lib.qmat_list_experts, op, keeps=(y, x, operands))

    def node(
        self,
        name: str,
        result: Tensor,
        *sources: Tensor | None,
        dst2: Tensor | None = None,
        precision: Precision = "default",
        **params: Any,
    ) -> None:
        """One of node_names(), such as node("rms_norm", y, x, weight, epsilon=1e-5).

        The keywords are the members of the node's struct in qmat.h, with names for enums. A few
        nodes have a second result, `dst2`.
        """
        opcode = enum_value("enum qmat_opcode", name)
        kind = PARAMS.get(name.strip().lower())
        if params and not kind:
            raise InvalidError(f"{name} has no parameters")
        values = struct(kind, **params) if kind else ffi.NULL
        fields = {"src": [_pointer(source) for source in sources], "dst": result._struct}
        fields["dst2"] = _pointer(dst2)
        node = struct("node", opcode=opcode, precision=precision, params=values, **fields)
        self._call(lib.qmat_list_node, node, keeps=(result, dst2, sources))

    def pack(self, weights: Weights, blocks: Tensor) -> None:
        """Each run packs what the tensor then holds, into weights from Device.weights_for()."""
        if not (blocks.contiguous and (blocks.type, blocks.shape) == (weights.type, weights.shape)):
            raise InvalidError(f"{blocks} must be contiguous, and match {weights}")
        place = blocks._struct.buffer, blocks.offset
        self._call(lib.qmat_list_pack, weights._pointer, *place, keeps=(weights, blocks))

    def copy(self, result: Tensor, source: Tensor) -> None:
        """Between contiguous tensors. The node "copy" converts, and takes views."""
        if not (result.contiguous and source.contiguous and result.nbytes == source.nbytes):
            raise InvalidError(f"{result} and {source} must be contiguous, and of one size")
        ranges = result._struct.buffer, result.offset, source._struct.buffer, source.offset
        self._call(lib.qmat_list_copy, *ranges, source.nbytes, keeps=(result, source))

    def write(self, tensor: Tensor, array: NDArray[Any]) -> None:
        """Each run copies what the array then holds. Leave it alone from submit() to wait()."""
        data = tensor._host_memory(array)
        place = tensor._struct.buffer, tensor.offset
        self._call(lib.qmat_list_write, *place, data, tensor.nbytes, keeps=(tensor, data))

    def read(self, tensor: Tensor, array: NDArray[Any]) -> None:
        """Each run fills the array, by the time that wait() returns."""
        if not array.flags.writeable:
            raise InvalidError("the array is read-only")
        data = tensor._host_memory(array)
        place = tensor._struct.buffer, tensor.offset
        self._call(lib.qmat_list_read, *place, data, tensor.nbytes, keeps=(tensor, data))

    def submit(self) -> None:
        self._call(lib.qmat_list_submit)

    def wait(self, timeout: float = math.inf) -> None:
        """For the latest run. Raises WaitTimeoutError after that many seconds."""
        deadline = time.monotonic() + timeout
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), WAIT_SECONDS)
            with self._lock:
                status = lib.qmat_list_wait(self._handle.pointer, int(seconds * 1e9))
            if status != lib.QMAT_TIMEOUT or seconds == 0:
                return check(status)

    def run(self) -> None:
        self.submit()
        self.wait()

    def elapsed(self) -> float:
        """Waits, and gives the seconds that the latest run took by the device's clock."""
        self.wait()
        nanoseconds = ffi.new("uint64_t *")
        self._call(lib.qmat_list_elapsed, nanoseconds)
        return nanoseconds[0] / 1e9

    def reset(self) -> None:
        """Waits, and empties the list. One that was submitted takes new ops only after this."""
        with self._lock:
            check(lib.qmat_list_reset(self._handle.pointer))
            self._operands.clear()
