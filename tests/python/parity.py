"""Runs a function on the CPU and on the device, and compares all that it returns or writes."""

import torch
from torch.testing._comparison import default_tolerances
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = "neuron"


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def replicate(tree, device, widen=False):
    """Copies of the tensors in `tree`, with the same strides, offsets and shared storage.

    With `widen`, floating-point tensors and types become float64.
    """
    storages, tensors = {}, {}

    def copy(leaf):
        if isinstance(leaf, torch.dtype) and widen and leaf.is_floating_point:
            return torch.float64
        if isinstance(leaf, str | torch.device) and str(leaf) == "cpu":
            return device
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if id(leaf) not in tensors:
            storage = leaf.untyped_storage()
            key = (storage.data_ptr(), storage.nbytes(), leaf.dtype)
            if key not in storages or storage.nbytes() == 0:
                dtype = copy(leaf.dtype)
                whole = torch.empty(0, dtype=leaf.dtype).set_(storage)
                storages[key] = whole.to(dtype).to(device, copy=True)
            view = storages[key].as_strided(leaf.shape, leaf.stride(), leaf.storage_offset())
            tensors[id(leaf)] = view.detach().requires_grad_(leaf.requires_grad)
        return tensors[id(leaf)]

    return tree_map(
        lambda leaf: leaf if isinstance(leaf, torch.Size) else copy(leaf),
        tree,
        is_leaf=lambda node: isinstance(node, torch.Size),
    )


def observe(function, args, kwargs, device, widen=False):
    """The results of a call on copies of the arguments, and those copies afterwards."""
    args, kwargs = replicate((args, kwargs), device, widen)
    return tree_leaves(function(*args, **kwargs)), tensors_in((args, kwargs))


def significant_strides(tensor):
    if tensor.numel() == 0:
        return []
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def _error(values, exact):
    """The largest error, in units of PyTorch's default tolerance."""
    rtol, atol = default_tolerances(values)
    error = (values.double() - exact).abs() / (atol + rtol * exact.abs())
    same = (values == exact.to(values.dtype)) | (values.isnan() & exact.isnan())
    return error.nan_to_num(nan=torch.inf, posinf=torch.inf).masked_fill(same, 0).max().item()


def _assert_close(got, want, exact, tolerance):
    """Where the CPU itself is off by more than the tolerance, as after cancellation, two right
    answers differ. The device must then be about as near to the float64 result as the CPU is."""
    if isinstance(got, torch.Tensor):
        got, want = got.detach().cpu(), want.detach()
    elif not isinstance(got, int | float | complex):
        assert got == want
        return
    try:
        torch.testing.assert_close(got, want, equal_nan=True, **tolerance)
    except AssertionError as mismatch:
        comparable = isinstance(got, torch.Tensor) and got.is_floating_point()
        if not comparable or (got.dtype, got.shape) != (want.dtype, want.shape):
            raise
        try:
            reference = exact().detach()
        except (RuntimeError, TypeError):
            raise mismatch from None
        allowed = 4 * _error(want, reference)
        if _error(got, reference) > (max(allowed, 1) if allowed < torch.inf else 1):
            raise


def assert_parity(function, args, kwargs=None, strides=True, **tolerance):
    """The device gives the CPU's results, and leaves the arguments as the CPU does."""
    kwargs = kwargs or {}
    want, want_arguments = observe(function, args, kwargs, "cpu")
    got, got_arguments = observe(function, args, kwargs, DEVICE)
    for i, pair in enumerate(zip(got + got_arguments, want + want_arguments, strict=True)):

        def exact(i=i):
            results, arguments = observe(function, args, kwargs, "cpu", widen=True)
            return (results + arguments)[i]

        _assert_close(*pair, exact, tolerance)

    def layouts(results):
        return [significant_strides(tensor) for tensor in tensors_in(results)]

    # PyTorch's own back ends do not always agree on strides, and it keeps none for xla.
    if strides and DEVICE != "xla" and layouts(got) != layouts(want):
        assert layouts(got) == layouts(observe(function, args, kwargs, "meta")[0])


def assert_parity_or_error(function, args, kwargs=None, **options):
    """The same, except that what raises on the CPU must raise on the device. True if it ran."""
    try:
        observe(function, args, kwargs or {}, "cpu")
    except Exception as expected:
        # An error in the data is raised late, as a RuntimeError or an IndexError.
        try:
            observe(function, args, kwargs or {}, DEVICE)
            torch.accelerator.synchronize()
        except (type(expected), RuntimeError, IndexError):
            return False
        raise AssertionError(f"the device accepts what the CPU refuses: {expected}") from None
    assert_parity(function, args, kwargs, **options)
    return True
