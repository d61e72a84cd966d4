"""Replacements in PyTorch itself, for the `neuron` device. The table gives their reasons."""

import contextlib
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from glia import _library
from glia.torch import _accelerator, _devices, _neuron, _shim

Function = Callable[..., Any]


class _Engine(torch._C._ImperativeEngine):
    """Runs every backward on the calling thread."""

    started = False

    def start(self) -> None:
        # The engine counts devices once, in its first run; this one has nothing to compute.
        _shim.handle().glia_shim_hide_devices(True)
        torch._C._autograd._enable_record_function(False)  # or a profile would list it
        try:
            super().run_backward((), (), False, False, (), True, True)
        finally:
            torch._C._autograd._enable_record_function(True)
            _shim.handle().glia_shim_hide_devices(False)
        self.started = True

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        threaded = torch._C._is_multithreading_enabled()
        torch._C._set_multithreading_enabled(False)
        try:
            if not self.started:
                self.start()
            return super().run_backward(*args, **kwargs)
        finally:
            torch._C._set_multithreading_enabled(threaded)


def engine(_original: object) -> _Engine:
    return _Engine()


def device_module(_absent: None) -> ModuleType:
    return _neuron


def already_warned(_original: bool) -> bool:
    return True


def byteswap(original: Function) -> Function:
    def swap_on_host(storage: torch.UntypedStorage, element_size: int) -> None:
        host = storage.cpu() if storage.device.type in _devices.KINDS else storage
        original(host, element_size)
        if host is not storage:
            storage.copy_(host)

    return swap_on_host


def check_cell_sizes(original: Function) -> Function:
    def check(gates: torch.Tensor, hidden: Any, bias: Any, other: Any, *rest: Any) -> None:
        if bias is None:
            bias = other = gates.new_empty(gates.shape[-1])
        original(gates, hidden, bias, other, *rest)

    return check


def inductor(original: Function) -> Function:
    def compile_graph(wrapper: Any, graph: Any, inputs: Any, **kwargs: Any) -> Any:
        from glia.torch import _compile, _fx  # which import Dynamo

        if _fx.uses_device(graph):
            return _compile.backend(graph, inputs)
        return original(wrapper, graph, inputs, **kwargs)

    return compile_graph


def data_parallel_device_type(original: Function) -> Function:
    """With none, `nn.DataParallel` simply calls its module."""
    return lambda: None if original() == "neuron" else original()


def new_range(original: Function) -> Any:
    """Only for an optimizer's own ranges, since those are entered as soon as they are made."""
    nothing = contextlib.nullcontext()

    def new(cls: type, /, *args: Any, **_kwargs: Any) -> Any:
        is_skipped = (
            len(args) == 1
            and isinstance(args[0], str)
            and args[0].startswith(("Optimizer.step#", "Optimizer.zero_grad#"))
            and _accelerator.is_asked()
            and not _shim.handle().glia_shim_ranges_are_observed()
        )
        return nothing if is_skipped else original(cls)

    return staticmethod(new)


def start_profile(original: Function) -> Function:
    @functools.wraps(original)
    def with_kineto(self: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("use_device") == "neuron":
            kwargs["use_kineto"] = True
        original(self, *args, **kwargs)

    return with_kineto


def end_profile(original: Function) -> Function:
    @functools.wraps(original)
    def end_without_device(self: Any, *exception: object) -> Any:
        if self.use_device == "neuron" and not _library.load().glia_devices_started():
            self.use_device = None
        return original(self, *exception)

    return end_without_device
