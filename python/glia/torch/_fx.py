"""Questions about FX graphs, and the rewrites that prepare AOTAutograd's graphs for capture."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils._pytree import tree_map_only

from glia import _strided
from glia.torch._devices import KINDS

aten = torch.ops.aten

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# These address their operand's storage, of which a capture knows only the part that it views.
_STORAGE_OPERATORS = (aten.as_strided, aten.as_strided_scatter, aten.as_strided_copy, aten.set_)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _values(node: fx.Node) -> list[Any]:
    return _leaves(node.meta.get("val", node.meta.get("example_value")))


def _device(tensor: torch.Tensor) -> torch.device:
    """Asking a fake tensor in the usual ways goes through the dispatcher, which is slow."""
    return tensor.fake_device if isinstance(tensor, FakeTensor) else tensor.device


def _devices(node: fx.Node) -> set[torch.device]:
    return {_device(value) for value in _values(node) if isinstance(value, torch.Tensor)}


def _modules(graph: fx.GraphModule) -> list[fx.GraphModule]:
    return [module for module in graph.modules() if isinstance(module, fx.GraphModule)]


def _is_aten(node: fx.Node) -> bool:
    target = node.target
    return isinstance(target, torch._ops.OpOverload) and target.namespace in ("aten", "prims")


def _is_fixed(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not value._has_symbolic_sizes_strides or not has_free_symbols(value)
    if isinstance(value, _SYMBOLIC):
        return not has_free_symbols(value)
    return value is None or isinstance(value, int | float)


def uses_device(graph: fx.GraphModule) -> bool:
    nodes = (node for module in _modules(graph) for node in module.graph.nodes)
    return any(device.type in KINDS for node in nodes for device in _devices(node))


def has_collectives(graph: fx.Graph) -> bool:
    return any("c10d" in getattr(node.target, "namespace", "") for node in graph.nodes)


def capture_device(node: fx.Node) -> torch.device | None:
    """The device on which the node can be captured, or None if it must run by itself."""
    if not _is_aten(node) or getattr(node.target, "overloadpacket", None) in _STORAGE_OPERATORS:
        return None
    if any("val" not in source.meta for source in node.all_input_nodes):
        return None
    values = [value for each in (node, *node.all_input_nodes) for value in _values(each)]
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    devices = set(map(_device, tensors))
    if len(devices) != 1 or not all(map(_is_fixed, values)):
        return None
    (device,) = devices
    fits = not any(tensor.dtype.is_complex or tensor.is_neg() for tensor in tensors)
    return device if fits and device.type == "neuron" else None


def traced_layout(node: fx.Node) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The shape and strides that later nodes count on, if a copy can be given them."""
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or not _is_fixed(value):
        return None
    if value.is_conj() or value.is_neg():
        return None  # a copy would lose the bit
    shape, strides = tuple(map(int, value.shape)), tuple(map(int, value.stride()))
    if 0 in shape or _strided.elements_may_overlap(_strided.describe(0, shape, strides, 1)):
        return None
    return shape, strides


def move_to_device(graph: fx.GraphModule, device: torch.device) -> None:
    """Turns a graph of CPU tensors into the same graph on `device`."""

    def move_example(tensor: Any) -> torch.Tensor:
        with tensor.fake_mode:
            return tensor.new_empty_strided(tensor.shape, tensor.stride(), device=device)  # type: ignore[no-any-return]

    for module in _modules(graph):
        for node in module.graph.nodes:
            if "device" in node.kwargs:
                node.update_kwarg("device", device)
            if "val" in node.meta:
                node.meta["val"] = tree_map_only(torch.Tensor, move_example, node.meta["val"])
            if node.op == "get_attr" and torch.is_tensor(constant := getattr(module, node.target)):
                with torch._C._DisableTorchDispatch():
                    setattr(module, node.target, constant.to(device))
        module.recompile()


def _random_state_access(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[[], torch.Tensor], Callable[[torch.Tensor], None]]:
    device = kwargs.get("device") or next(x.device for x in args if isinstance(x, torch.Tensor))
    if device.type == "cpu":
        return torch.get_rng_state, torch.set_rng_state
    module = torch.get_device_module(device)
    return lambda: module.get_rng_state(device), lambda x: module.set_rng_state(x.cpu(), device)


def _draw_and_save_state(draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    get_state, _ = _random_state_access(args, kwargs)
    return get_state(), draw(*args, **kwargs)


def _draw_from_state(state: Any, draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    get_state, set_state = _random_state_access(args, kwargs)
    current = get_state()
    set_state(state)
    try:
        return draw(*args, **kwargs)
    finally:
        set_state(current)


def _replace_random_replay(graph: fx.Graph) -> None:
    """Checkpointing replays dropout through two operators that know only PyTorch's own devices."""
    for node in graph.nodes:
        if node.target is run_and_save_rng_state:
            node.target = _draw_and_save_state
        elif node.target is run_with_rng_state:
            node.target = _draw_from_state


def _upload_scalars(graph: fx.Graph) -> None:
    """A CPU scalar may change from call to call, so a capture must get it as a device tensor."""
    for node in list(graph.nodes):
        scalar = node.meta.get("val")
        if not isinstance(scalar, FakeTensor) or scalar.dim() != 0 or not scalar.is_cpu:
            continue
        for user in list(node.users):
            devices = {device for device in _devices(user) if device.type == "neuron"}
            if _is_aten(user) and len(devices) == 1:
                device = devices.pop()
                with graph.inserting_before(user):
                    upload = graph.call_function(aten._to_copy.default, (node,), {"device": device})
                with scalar.fake_mode:
                    upload.meta["val"] = torch.empty((), dtype=scalar.dtype, device=device)
                user.replace_input_with(node, upload)


def _can_run_early(node: fx.Node) -> bool:
    """Whether it is work on CPU tensors, or their upload, that nothing else can notice."""
    target: Any = node.target
    if not _is_aten(node) or target._schema.is_mutable or node.is_impure():
        return False
    involved = node.all_input_nodes or [node]
    return all(device.type == "cpu" for each in involved for device in _devices(each))


def schedule(graph: fx.Graph) -> list[fx.Node]:
    """Prepares the graph, and orders its calls so that few of them split a capture.

    What needs only CPU inputs comes first, and the items of a tuple follow it at once.
    """
    _replace_random_replay(graph)
    _upload_scalars(graph)
    ready = {node for node in graph.nodes if node.op in ("placeholder", "get_attr")}
    early: list[fx.Node] = []
    late: list[fx.Node] = []
    placed = set()

    def place(node: fx.Node, calls: list[fx.Node]) -> None:
        calls.append(node)
        placed.add(node)
        if calls is early:
            ready.add(node)
        for user in node.users:
            if user.target is operator.getitem and user.all_input_nodes == [node]:
                place(user, calls)

    for node in graph.nodes:
        if node.op.startswith("call_") and node not in placed:
            is_early = ready.issuperset(node.all_input_nodes) and _can_run_early(node)
            place(node, early if is_early else late)
            target: Any = node.target
            if _is_aten(node) and target._schema.is_mutable:
                ready.clear()  # later nodes may read what this one writes
    return early + late
