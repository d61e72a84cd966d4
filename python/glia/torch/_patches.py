"""The few places where PyTorch needs help from Python to work with the device."""

import functools
import importlib
from typing import Any

import torch

from glia import _library
from glia.torch import _devices, _shim


class _Engine(torch._C._ImperativeEngine):
    """Runs every backward on the calling thread.

    Left alone, PyTorch starts a thread for each device. Its OpenMP team would fight the caller's,
    and a child forked afterwards could run no backward, not even on the CPU.
    """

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


def _byteswap(storage: torch.UntypedStorage, element_size: int) -> None:
    """PyTorch's own would dereference the opaque address."""
    host = storage.cpu() if storage.device.type in _devices.KINDS else storage
    torch._C.StorageBase._byteswap(host, element_size)  # type: ignore[attr-defined]
    if host is not storage:
        storage.copy_(host)


def _reroute_inductor() -> None:
    """Makes `torch.compile` work without `backend=`: Inductor cannot compile for the device."""
    inductor: Any = torch._TorchCompileInductorWrapper.__call__

    def compile_graph(wrapper: Any, graph: Any, inputs: Any, **kwargs: Any) -> Any:
        from glia.torch import _compile, _fx

        if _fx.uses_device(graph):
            return _compile.backend(graph, inputs)
        return inductor(wrapper, graph, inputs, **kwargs)

    torch._TorchCompileInductorWrapper.__call__ = compile_graph  # type: ignore[method-assign,assignment]


def _keep_data_parallel_whole() -> None:
    """Makes `nn.DataParallel` call its module as it does without an accelerator.

    It can split a batch only among CUDA devices, but would try to among ours, even in CPU programs.
    """
    module: Any = importlib.import_module("torch.nn.parallel.data_parallel")
    find_type = module._get_available_device_type
    module._get_available_device_type = lambda: None if find_type() == "neuron" else find_type()


def _profile_through_kineto() -> None:
    """The older profiler would put an event around each call, and a call only queues its work."""
    profile: Any = torch.autograd.profiler.profile
    initialize = profile.__init__

    @functools.wraps(initialize)
    def with_kineto(self: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("use_device") == "neuron":
            kwargs["use_kineto"] = True
        initialize(self, *args, **kwargs)

    profile.__init__ = with_kineto


def _profile_only_what_is_used() -> None:
    """A profile covers the device by default, and would start it by waiting for it at the end."""
    profile: Any = torch.autograd.profiler.profile
    end = profile.__exit__

    @functools.wraps(end)
    def end_without_device(self: Any, *exception: object) -> Any:
        if self.use_device == "neuron" and not _library.load().glia_devices_started():
            self.use_device = None
        return end(self, *exception)

    profile.__exit__ = end_without_device


def apply() -> None:
    _profile_through_kineto()
    _profile_only_what_is_used()
    _reroute_inductor()
    _keep_data_parallel_whole()
    torch.autograd.Variable._execution_engine = _Engine()
    torch.UntypedStorage._byteswap = _byteswap  # type: ignore[assignment]
