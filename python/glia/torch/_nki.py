"""NKI kernels on torch tensors: direct calls, and the operator for graphs.

A kernel on device tensors joins the queue as one instruction. One that calls the host (to print,
or for a collective) or is being debugged runs at once. Where PyTorch traces, a call is the operator
`glia::nki_kernel`, whose first argument numbers everything about the call but its tensors.
"""

import ctypes
import dataclasses
import math
import threading
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from glia import _library
from glia.nki import _arguments, _debug, _dtypes, _kernel
from glia.nki._dtypes import Array
from glia.nki._program import Launch, Program, Result, Spec
from glia.nki._shapes import dense_strides

Tensor = torch.Tensor

# What a tensor is converted to, for the dtypes that NKI lacks.
_CONVERSIONS = {
    torch.float64: torch.float32,
    torch.int64: torch.int32,
    torch.float8_e4m3fnuz: torch.float8_e4m3fn,
    torch.float8_e5m2fnuz: torch.float8_e5m2,
}
# What holds the bits of the dtypes that PyTorch lacks.
_CARRIERS = {
    _dtypes.tfloat32: torch.float32,
    _dtypes.float8_e4m3: torch.float8_e4m3fn,  # they agree on every finite value
    _dtypes.float8_e4m3fn_x4: torch.uint32,
    _dtypes.float8_e5m2_x4: torch.uint32,
    _dtypes.float4_e2m1fn_x4: torch.uint16,
}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_UPDATE = 1  # GLIA_ACCESS_UPDATE


class _Place(ctypes.Structure):
    """glia_buffer_place_t"""

    _fields_ = (
        ("buffer", ctypes.c_int32),
        ("device", ctypes.c_int),
        ("offset", ctypes.c_int64),
        ("bytes", ctypes.c_int64),
    )


def _dtype_in_kernel(tensor: Tensor) -> str:
    dtype = _CONVERSIONS.get(tensor.dtype, tensor.dtype)
    return _dtypes.uint8 if dtype == torch.bool else _dtypes.name_of(dtype)


def _torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = _CARRIERS.get(name) or getattr(torch, name)
    return dtype


def _specs(tensors: Iterable[Tensor]) -> list[Spec]:
    return [(tuple(map(int, tensor.shape)), _dtype_in_kernel(tensor)) for tensor in tensors]


def _prepared(tensor: Tensor) -> Tensor:
    """The tensor's own memory, if a kernel can work on it where it lies."""
    ready = (
        tensor.detach().to(_CONVERSIONS.get(tensor.dtype, tensor.dtype)).resolve_neg().contiguous()
    )
    return ready.clone() if ready.data_ptr() % 4 else ready


def to_numpy(tensor: Tensor) -> Array:
    """A copy on the host, in the dtype that a kernel sees."""
    host = _prepared(torch.zeros_like(tensor, device="cpu") if tensor.is_meta else tensor).cpu()
    bits = host.view(_INTEGERS[host.element_size()]).numpy().copy()
    return bits.view(_dtypes.NUMPY[_dtype_in_kernel(tensor)])


def _from_numpy(array: Array, device: torch.device) -> Tensor:
    bits = torch.from_numpy(np.array(array).view(f"i{array.itemsize}"))
    return bits.view(_torch_dtype(_dtypes.name_of(array.dtype))).to(device)


def _device_of(tensors: Sequence[Any]) -> torch.device:
    devices = {tensor.device if isinstance(tensor, Tensor) else None for tensor in tensors}
    device = devices.pop()
    if devices or device is None or device.type not in ("neuron", "xla", "cpu", "meta"):
        places = sorted(
            {
                str(getattr(t, "device", "cpu")) if isinstance(t, Tensor) else "NumPy"
                for t in tensors
            }
        )
        raise ValueError(
            f"a kernel's tensors must all be on one neuron or xla device or on the CPU, and are"
            f" on {', '.join(places)}"
        )
    return device


def _new_outputs(program: Program, like: Tensor) -> list[Tensor]:
    return [like.new_empty(s.shape, dtype=_torch_dtype(s.dtype)) for s in program.outputs]


def _host_address(tensor: Tensor) -> int:
    """Runs whatever queued work uses a device tensor, and finds where its memory is."""
    if tensor.is_cpu:
        return tensor.data_ptr()
    library, memory, place = _library.load(), ctypes.c_void_p(), _Place()
    storage = tensor.untyped_storage().data_ptr()
    library.glia_buffer_locate(ctypes.c_void_p(storage), ctypes.byref(place))
    _library.resume(lambda: library.glia_buffer_map(place.buffer, _UPDATE, ctypes.byref(memory)))
    return (memory.value or 0) + int(place.offset) + tensor.data_ptr() - storage


def _execute(program: Program, arguments: list[Tensor]) -> list[Tensor]:
    """Runs the program on prepared tensors, and returns its outputs."""
    outputs = _new_outputs(program, arguments[0])
    kind = arguments[0].device.type
    if kind in ("neuron", "xla") and not program.build.host_calls:
        program.enqueue([tensor.data_ptr() for tensor in arguments + outputs], lazy=kind == "xla")
    elif not arguments[0].is_meta:
        program.run([_host_address(tensor) for tensor in arguments + outputs])
    return outputs


def _results(program: Program, given: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
    def view(result: Result) -> Tensor:
        base = [*given, *outputs][result.slot]
        if result.is_whole:
            return base
        dense = base.to(_CONVERSIONS.get(base.dtype, base.dtype)).contiguous().view(-1)
        flat = dense.view(_torch_dtype(result.dtype))[result.offset :]
        if result.strides == dense_strides(result.shape):  # a graph cannot write through as_strided
            return flat[: math.prod(result.shape)].view(result.shape)
        return flat.as_strided(result.shape, result.strides)

    return program.assemble(view)


def _update(given: Tensor, updated: Tensor) -> None:
    with torch.no_grad():
        given.copy_(updated)


def _debugged(launch: Launch, call: Any, tensors: Sequence[Tensor]) -> Any:
    program, arrays = _debug.run(launch, call, _arguments.each_once(to_numpy, tensors))
    device = tensors[0].device
    for i in program.written:
        _update(tensors[i], _from_numpy(arrays[i], device))
    return _results(program, tensors, [_from_numpy(a, device) for a in arrays[len(tensors) :]])


def specialized(call: Any) -> Any:
    """The call with plain numbers for symbolic ones, which the graph is then guarded on."""
    from torch.fx.experimental.symbolic_shapes import guard_scalar  # which is slow to import

    return _arguments.substitute(
        call,
        lambda value: value if isinstance(value, Tensor) else guard_scalar(value),
        lambda value: isinstance(value, Tensor) or _arguments.is_symbolic(value),
    )


def _is_traced(tensors: Sequence[Tensor]) -> bool:
    plain = (Tensor, torch.nn.Parameter)
    return is_in_torch_dispatch_mode() or any(type(tensor) not in plain for tensor in tensors)


def call(launch: Launch, call: Any, key: Hashable, tensors: Sequence[Tensor]) -> Any:
    """`call` is a pair of args and kwargs, and `key` and `tensors` what flattening it gave."""
    has_values = _device_of(tensors).type != "meta"
    if _debug.is_on() and has_values and not _is_traced(tensors):
        return _debugged(launch, call, tensors)
    program = _kernel.program_for(launch, call, key, _specs(tensors))
    if _is_traced(tensors):
        return _through_operator(program, tensors)
    arguments = _arguments.each_once(_prepared, tensors)
    outputs = _execute(program, arguments)
    for i in program.written:
        if arguments[i].data_ptr() == tensors[i].data_ptr():
            torch.autograd.graph.increment_version(tensors[i])
        else:
            _update(tensors[i], arguments[i])
    return _results(program, tensors, outputs)


# ---- The operator ----


@dataclasses.dataclass(frozen=True)
class _Call:
    program: Program
    firsts: tuple[int, ...]  # for each argument, the first that is the same tensor

    @property
    def written(self) -> list[int]:
        return sorted({self.firsts[i] for i in self.program.written})


_calls: list[_Call] = []  # graphs hold their numbers, so they stay
_numbers: dict[_Call, int] = {}
_lock = threading.Lock()


@torch.library.custom_op("glia::nki_kernel", mutates_args=())
def _operator(number: int, tensors: list[Tensor]) -> list[Tensor]:
    """The program's outputs, and then new tensors for the arguments that it writes."""
    call, arguments = _calls[number], [_prepared(tensor) for tensor in tensors]
    for i in call.written:
        arguments[i] = arguments[i].clone()
    outputs = _execute(call.program, [arguments[i] for i in call.firsts])
    return outputs + [arguments[i] for i in call.written]


@_operator.register_fake
def _(number: int, tensors: list[Tensor]) -> list[Tensor]:
    call = _calls[number]
    written = [tensors[i] for i in call.written]
    updated = [t.new_empty(t.shape, dtype=_CONVERSIONS.get(t.dtype, t.dtype)) for t in written]
    return _new_outputs(call.program, tensors[0]) + updated


# A kernel that prints or has a collective must stay in a graph that uses none of its results.
torch.fx.node.has_side_effect(torch.ops.glia.nki_kernel.default)


def _through_operator(program: Program, tensors: Sequence[Tensor]) -> Any:
    identities = [id(tensor) for tensor in tensors]
    call = _Call(program, tuple(map(identities.index, identities)))
    with _lock:
        number = _numbers.setdefault(call, len(_calls))
        if number == len(_calls):
            _calls.append(call)
    results = _operator(number, [tensor.detach() for tensor in tensors])
    for i, updated in zip(call.written, results[len(program.outputs) :], strict=True):
        _update(tensors[i], updated)
    return _results(program, tensors, results[: len(program.outputs)])
