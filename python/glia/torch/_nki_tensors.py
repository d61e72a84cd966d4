"""Torch tensors as a kernel's arguments and results, and a program's run on them."""

import ctypes
import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from glia import _binding, _library
from glia.nki import _aliases, _dtypes
from glia.nki._dtypes import Array
from glia.nki._program import Program, Result, Spec
from glia.nki._shapes import dense_strides

# The machine narrows these itself, and widens only the elements that the kernel writes.
_WIDE = {torch.float64: torch.float32, torch.int64: torch.int32, torch.uint64: torch.uint32}
# These are converted before a run.
_CONVERSIONS = {
    torch.float8_e4m3fnuz: torch.float8_e4m3fn,
    torch.float8_e5m2fnuz: torch.float8_e5m2,
}
_IN_KERNEL = {**_WIDE, **_CONVERSIONS, torch.bool: torch.uint8}
# What holds the bits of the dtypes that PyTorch lacks.
_CARRIERS = {
    _dtypes.tfloat32: torch.float32,
    _dtypes.float8_e4m3: torch.float8_e4m3fn,  # they agree on every finite value of the first
    _dtypes.float8_e4m3fn_x4: torch.uint32,
    _dtypes.float8_e5m2_x4: torch.uint32,
    _dtypes.float4_e2m1fn_x4: torch.uint16,
}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = _CARRIERS.get(name) or getattr(torch, name)
    return dtype


def specs_of(tensors: Iterable[Tensor]) -> tuple[Spec, ...]:
    return tuple(
        Spec(
            tuple(map(int, tensor.shape)),
            _dtypes.name_of(_IN_KERNEL.get(tensor.dtype, tensor.dtype)),
            tensor.dtype in _WIDE,
        )
        for tensor in tensors
    )


def is_plain(tensor: Tensor) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter)


def layout_of(tensor: Tensor) -> _aliases.Layout:
    size = tensor.element_size()
    if is_plain(tensor) and not tensor.is_meta:
        memory, start = None, tensor.data_ptr()
    else:
        memory, start = tensor.untyped_storage()._cdata, int(tensor.storage_offset()) * size
    shape, strides = tuple(map(int, tensor.shape)), tuple(int(n) * size for n in tensor.stride())
    return _aliases.Layout(memory, start, shape, strides, size, (tensor.dtype, tensor.is_neg()))


def dtype_for(tensor: Tensor, is_written: bool) -> torch.dtype:
    """Of the memory that a kernel gets. It could leave a bool with a byte that is not 0 or 1."""
    if is_written and tensor.dtype == torch.bool:
        return torch.uint8
    return _CONVERSIONS.get(tensor.dtype, tensor.dtype)


def prepared(tensor: Tensor, is_written: bool = False) -> Tensor:
    """The tensor's own memory, if a kernel can work on it where it lies."""
    ready = tensor.detach().to(dtype_for(tensor, is_written)).resolve_neg().contiguous()
    return ready.clone() if ready.data_ptr() % 4 else ready


def check_writes(program: Program, tensors: Sequence[Tensor], in_place: Sequence[int] = ()) -> None:
    for i in program.written:
        if tensors[i].dtype in _CONVERSIONS:
            raise TypeError(
                f"{program.name} writes to its tensor argument {i}, and NKI has no"
                f" {tensors[i].dtype}: convert it to {_CONVERSIONS[tensors[i].dtype]} first"
            )
    if program.written:
        layouts = list(map(layout_of, tensors))
        _aliases.check_writes(program.name, program.written, layouts, in_place)


def to_numpy(tensor: Tensor) -> Array:
    """A copy on the host, in a dtype that a kernel takes."""
    host = prepared(torch.zeros_like(tensor, device="cpu") if tensor.is_meta else tensor).cpu()
    bits = host.view(_INTEGERS[host.element_size()]).numpy().copy()
    if host.dtype in _WIDE:
        return bits.view(str(host.dtype).removeprefix("torch."))
    return bits.view(_dtypes.NUMPY[specs_of([host])[0].dtype])


def from_numpy(array: Array, device: torch.device) -> Tensor:
    bits = torch.from_numpy(np.array(array).view(f"i{array.itemsize}"))
    name = array.dtype.name if array.dtype in _dtypes.WIDE else _dtypes.name_of(array.dtype)
    return bits.view(_torch_dtype(name)).to(device)


def new_outputs(program: Program, like: Tensor) -> list[Tensor]:
    return [like.new_empty(s.shape, dtype=_torch_dtype(s.dtype)) for s in program.outputs]


def _host_address(tensor: Tensor) -> int:
    """Runs whatever queued work uses a device tensor, and finds where its memory is."""
    if tensor.is_cpu:
        return tensor.data_ptr()
    library, memory, place = _library.load(), ctypes.c_void_p(), _binding.glia_buffer_place_t()
    storage = tensor.untyped_storage().data_ptr()
    library.glia_buffer_locate(storage, place)
    _library.resume(
        lambda: library.glia_buffer_map(place.buffer, _binding.GLIA_ACCESS_UPDATE, memory)
    )
    return (memory.value or 0) + place.offset + tensor.data_ptr() - storage


def execute(program: Program, arguments: list[Tensor]) -> list[Tensor]:
    """Runs the program on prepared tensors, and returns its outputs."""
    outputs = new_outputs(program, arguments[0])
    kind = arguments[0].device.type
    if kind == "meta":
        return outputs
    program.report_launch(lazy=kind == "xla")
    if kind in ("neuron", "xla") and not program.build.host_calls:
        program.enqueue([tensor.data_ptr() for tensor in arguments + outputs], lazy=kind == "xla")
    else:
        program.run([_host_address(tensor) for tensor in arguments + outputs])
    return outputs


def update(given: Tensor, updated: Tensor) -> None:
    with torch.no_grad():
        given.copy_(updated)


def _as_e4m3fn(tensor: Tensor) -> Tensor:
    """float8_e4m3's largest exponent is for infinity and NaN, and would read as 256 to 448."""
    bits, exponent, mantissa = tensor.view(torch.uint8), 0x78, 0x07
    return torch.where(bits & exponent == exponent, bits | mantissa, bits).view(tensor.dtype)


def view_for(result: Result, base: Tensor) -> Tensor:
    """What the caller gets for a returned view of an argument or an output."""
    view = base
    if not result.is_whole:
        dense = base.to(_CONVERSIONS.get(base.dtype, base.dtype)).contiguous().view(-1)
        dtype = base.dtype if base.dtype in _WIDE else _torch_dtype(result.dtype)
        if dense.dtype != dtype:  # even a view as the same dtype would have no gradient
            dense = dense.view(dtype)
        flat = dense[result.offset :]
        if result.strides == dense_strides(result.shape):  # a graph cannot write through as_strided
            view = flat[: math.prod(result.shape)].view(result.shape)
        else:
            view = flat.as_strided(result.shape, result.strides)
    return _as_e4m3fn(view) if result.dtype == _dtypes.float8_e4m3 else view
