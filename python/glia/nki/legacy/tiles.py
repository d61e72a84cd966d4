"""The legacy tensor: a view that may reach outside its tensor, if a mask hides that part."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glia.nki import _dtypes, _isa, _math, _operators, _tensor, _trace
from glia.nki._dtypes import SIZES, Array
from glia.nki._enums import SBUF
from glia.nki._tensor import DynamicSlice, Indirection, NkiTensor, Shape, allocate
from glia.nki._trace import fail, is_number, named
from glia.nki.legacy import grids
from glia.nki.legacy.grids import EVERYWHERE, NOWHERE, Box, Index, Linear, Mask, Variable


class Tile:
    """A tensor in any buffer."""

    __array_ufunc__ = None  # so that a NumPy number leaves its operators to this class
    __iter__ = None  # Python would index it for ever, since a view may overrun

    def __init__(self, tensor: NkiTensor, mask: Mask = EVERYWHERE) -> None:
        self.tensor = tensor
        self.mask = mask  # of the call that made it: only that part is assigned
        self.overruns: list[tuple[Linear, int]] = []  # indices that leave their axis, and its size
        self.axes: dict[Variable, int] = {}  # the grids that it was indexed by
        self.update: tuple[Any, Tile] | None = None  # loop_reduce's operator and operand

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtypes.NUMPY[self.tensor.dtype]

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.size

    @property
    def itemsize(self) -> int:
        return SIZES[self.tensor.dtype]

    def __repr__(self) -> str:
        return repr(self.tensor) if not self.overruns else f"a masked view of shape {self.shape}"

    def numpy(self) -> Array:
        """A copy of the present values. They exist only under glia.nki.debug()."""
        return checked_part(self, grids.full_box(self.shape)).numpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        """`if bias:` asks whether an argument was given. A comparison's result has no answer."""
        if self.tensor.dtype == _dtypes.bool_ and self.tensor._on_chip:
            raise TypeError("a tile has no values while its kernel is traced: use nl.where")
        return True

    def __neg__(self) -> "Tile":
        return binary(np.multiply, self, -1, self.dtype)

    def __invert__(self) -> "Tile":
        return Tile(_math.invert(read(self)))

    def as_index(self) -> Index:
        return Index(0, {}, () if self.size == 1 else self.shape, self)

    def assert_shape(self, shape: Sequence[int]) -> "Tile":
        if self.shape != tuple(shape):
            fail(f"the shape is {self.shape}, not {tuple(shape)}")
        return self

    def reshape(self, shape: Any, *more: int) -> "Tile":
        return Tile(read(self).reshape((shape, *more) if more else shape))

    def view(self, dtype: Any) -> "Tile":
        return Tile(read(self).view(dtype))

    def astype(self, dtype: Any) -> "Tile":
        return Tile(_math.copy(read(self), dtype))

    def broadcast_to(self, shape: Any) -> "Tile":
        return Tile(stretch(read(self), _tensor.as_shape(shape)))

    def expand_dims(self, axis: int) -> "Tile":
        return Tile(read(self).expand_dim(axis))

    def __getitem__(self, key: Any) -> "Tile":
        self.mask, self.update = EVERYWHERE, None  # it may be written from now on
        if isinstance(key, Mask | bool):
            mask = grids.as_mask(key)
            masked = Tile(read(self, mask, fill=0), mask)
            masked.axes = self.axes
            return masked
        return _index(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        is_mask = isinstance(key, Mask | bool)
        mask, dst = (grids.as_mask(key), self[...]) if is_mask else (EVERYWHERE, self[key])
        if isinstance(value, Tile) and value.update:
            _update(dst, *value.update)
        elif not (isinstance(value, Tile) and _is_same(dst.tensor, value.tensor)):
            write(dst, value, mask)


def _is_same(a: NkiTensor, b: NkiTensor) -> bool:
    """As after `t[...] += x`, which assigns a view to itself."""
    facts = operator.attrgetter("_storage", "dtype", "offset", "shape", "strides", "_indirection")
    return bool(facts(a) == facts(b))


def as_tile(value: Any) -> Tile:
    if isinstance(value, NkiTensor):
        return Tile(value)
    if hasattr(value, "only_tile"):
        value = value.only_tile()
    if not isinstance(value, Tile):
        fail(f"an operand must be a tile, and is a {type(value).__name__}")
    return value


# ---- Indexing ----


def _from_slices(tile: Tile, keys: Sequence[Any]) -> tuple[list[Index], Shape]:
    """Slices, ints and tiles as the grids that would do the same."""
    counts: dict[int, int] = {}
    starts, steps = [], []
    for axis, (item, size) in enumerate(zip(keys, tile.shape, strict=True)):
        start, step = item, 1
        if isinstance(item, DynamicSlice):
            start, counts[axis] = item
        elif isinstance(item, slice):
            is_plain = item.stop is not None and min(item.start or 0, item.stop) >= 0
            start, stop, step = item.indices(max(size, item.stop) if is_plain else size)
            counts[axis] = len(range(start, stop, step))
        elif isinstance(item, Tile) and item.size > 1:
            start, step, counts[axis] = Index(0, {}, (), item), 0, item.shape[0]
        elif axis == 0 and tile.tensor._on_chip:
            counts[axis] = 1
        if isinstance(start, int) and not isinstance(item, slice) and -size <= start < 0:
            start += size
        starts.append(grids.as_index(start))
        steps.append(step)
    for place, axis in enumerate(counts, -len(counts)):
        starts[axis] += Index(0, {Variable(place, counts[axis], len(counts)): steps[axis]}, ())
    return starts, tuple(counts.values())


def _substitute(linear: Linear, indices: Sequence[Linear], ndim: int) -> Linear:
    pairs = [(step, index) for step, index in zip(linear.steps, indices, strict=True) if step]
    steps = tuple(sum(step * index.steps[d] for step, index in pairs) for d in range(ndim))
    return Linear(linear.constant + sum(step * index.constant for step, index in pairs), steps)


def _index(tile: Tile, key: Any) -> Tile:
    tensor = tile.tensor
    keys = _tensor.expand_ellipsis(tuple(key) if isinstance(key, tuple) else key, tile.shape)
    by_grids = any(isinstance(item, Index) and item.shape for item in keys)
    if by_grids:
        if any(isinstance(item, slice | DynamicSlice) for item in keys):
            fail("index grids and slices cannot be mixed, and every axis needs an index")
        indices = [grids.as_index(item) for item in keys]
        shape = grids.broadcast_shapes(*(index.shape for index in indices))
        if len(shape) == 1:
            fail("nl.arange needs an axis of its own, as in nl.arange(n)[:, None]")
    else:
        indices, shape = _from_slices(tile, keys)
    linears = [index.over(len(shape)) for index in indices]
    gathers = any(index.dynamic is not None and index.dynamic.size > 1 for index in indices)
    if len(shape) <= (tensor._on_chip or gathers):
        shape, linears = (*shape, 1), [Linear(c, (*steps, 0)) for c, steps in linears]
    ndim, box = len(shape), grids.full_box(shape)
    offset, strides = _substitute(Linear(tensor.offset, tensor.strides), linears, ndim)
    result = Tile(tensor._view(shape, strides, offset, _indirection(tensor, indices, shape)))
    if gathers and strides[0]:
        fail("a tile of indices picks the row of each partition, so no other index may vary by it")
    result.overruns = [(_substitute(old, linears, ndim), size) for old, size in tile.overruns]
    for linear, size in zip(linears, tile.shape, strict=True):
        low, high = linear.extremes(box)
        if low < 0 or high >= size:
            result.overruns.append((linear, size))
    if by_grids:
        result.axes = {v: v.axis + ndim for index in indices for v in index.terms}
    return result


def _indirection(tensor: NkiTensor, indices: Sequence[Index], shape: Shape) -> Indirection | None:
    dynamic = [(axis, index) for axis, index in enumerate(indices) if index.dynamic is not None]
    if tensor.is_indirect() and tensor._first_free_axis and not tensor._on_chip:
        fail("a view that is indexed by a tile cannot be indexed again")
    if not dynamic:
        return None
    (axis, index), source = dynamic[0], read(dynamic[0][1].dynamic)
    if len(dynamic) > 1 or (source.size > 1 and not source.size == source.shape[0] == shape[0]):
        fail("one index may be a tile, with one element or with one for each partition")
    kind = _tensor.BY_SCALAR if source.size == 1 else _tensor.BY_VECTOR
    reach = index.over(len(shape)).extremes(grids.full_box(shape))[1]
    return Indirection(kind, tensor.strides[axis], max(1, tensor.shape[axis] - reach), source)


# ---- Masked access ----


def conditions_for(tile: Tile, mask: Mask, strict: bool = True) -> list[Linear]:
    """Unless `strict`, leaves out conditions on axes that the tile lacks or is broadcast along."""
    lined_up = [grids.line_up(condition, tile.shape, tile.axes) for condition in mask.conditions]
    if strict and None in lined_up:
        fail(f"the mask's grids do not line up with the shape {tile.shape}")
    return [condition for condition in lined_up if condition is not None]


def carried(tile: Tile, mask: Mask, order: Sequence[int | None], shape: Sequence[int]) -> Mask:
    """What a tile's mask says about a result whose axis d is the tile's axis order[d]."""
    if mask is EVERYWHERE or mask is NOWHERE:
        return mask
    axes = grids.mgrid[tuple(map(slice, shape))]
    sums = [
        sum(
            (axes[d] * steps[axis] for d, axis in enumerate(order) if axis is not None),
            grids.as_index(constant),
        )
        for constant, steps in conditions_for(tile, mask, strict=False)
        if all(axis in order for axis, step in enumerate(steps) if step)
    ]
    return grids.as_mask(Mask(sums))


def part(tensor: NkiTensor, box: Box) -> NkiTensor:
    offset = tensor.offset + sum(
        s * start for s, (start, _) in zip(tensor.strides, box, strict=True)
    )
    view = tensor._view([end - start for start, end in box], tensor.strides, offset)
    indirection = tensor._indirection
    if indirection and indirection.kind == _tensor.BY_VECTOR:
        rows: Any = indirection.source
        view._indirection = indirection._replace(source=rows[slice(*box[0])])
    return view


def checked_part(tile: Tile, box: Box) -> NkiTensor:
    for index, size in tile.overruns:
        low, high = index.extremes(box)
        if low < 0 or high >= size:
            fail(
                f"index {low if low < 0 else high} is out of range for an axis of {size} elements,"
                " and no mask leaves it out"
            )
    return part(tile.tensor, box)


def read(value: Any, mask: Mask = EVERYWHERE, fill: Any = None) -> Any:
    """A number, or a tensor that is safe to read whole. Its masked-off elements hold `fill`."""
    if value is None or is_number(value):
        return value
    tile = as_tile(value)
    if not tile.overruns and (fill is None or mask is EVERYWHERE):
        return tile.tensor
    whole = grids.full_box(tile.shape)
    if mask is EVERYWHERE:
        return checked_part(tile, whole)
    result = allocate(tile.shape, tile.tensor.dtype)
    if fill is not None:
        _isa.memset(result, fill)
    for box in grids.boxes(conditions_for(tile, mask, strict=False), whole):
        _tensor.assign(part(result, box), checked_part(tile, box))
    return result


def stretch(tensor: NkiTensor, shape: Shape) -> NkiTensor:
    """Broadcasts. The partition axis stays first, so missing axes come after it."""
    while tensor.ndim < len(shape):
        tensor = tensor.expand_dim(int(tensor._on_chip))
    return _math.stretched(tensor, shape)


def _fit(tensor: NkiTensor, shape: Shape) -> NkiTensor:
    """Gives a value the shape of where it goes."""
    squeezed = [[n for n in sizes if n != 1] for sizes in (tensor.shape, shape)]
    regroups = tensor.shape[0] == shape[0] and tensor.size == math.prod(shape)
    if tensor.shape == shape or not (regroups or squeezed[0] == squeezed[1]):
        return stretch(tensor, shape)
    strides = _tensor.reshaped_strides(tensor.shape, tensor.strides, shape)
    if tensor._on_chip and (strides is None or tensor.shape[0] != shape[0]):
        tensor = _staged(tensor)
        strides = _tensor.dense_strides(shape)
    if strides is None:
        fail(f"the shape {tensor.shape} cannot be assigned to {shape}")
    return tensor._view(shape, strides)


def _staged(tensor: NkiTensor) -> NkiTensor:
    """A dense copy in HBM, where any axis may come first."""
    result = allocate(tensor.shape, tensor.dtype, "private_hbm")
    _tensor.assign(result, tensor)
    return result


def overwritten(dst: Any) -> Tile:
    """An instruction's `dst`, which from now on holds more than its own mask left."""
    tile = as_tile(dst)
    tile.mask = EVERYWHERE
    return tile


def write(
    dst: Tile,
    value: Any,
    mask: Mask = EVERYWHERE,
    move: Callable[[NkiTensor, Any], Any] = _tensor.assign,
) -> None:
    """dst = value, where `mask` and the value's own hold."""
    source = None if is_number(value) else as_tile(value)
    if mask is NOWHERE or (source is not None and source.mask is NOWHERE):
        return
    conditions = conditions_for(dst, mask)
    if source is not None:
        conditions += conditions_for(dst, source.mask, strict=False)
        if source.shape != dst.shape:
            tensor = read(source, mask)
            same_size = tensor.size == dst.size and not conditions
            if same_size and not (tensor._on_chip and dst.tensor._on_chip):
                move(read(dst), tensor)  # DMA pairs elements whatever the shapes
                return
            source = Tile(_fit(tensor, dst.shape))
    for box in grids.boxes(conditions, grids.full_box(dst.shape)):
        move(checked_part(dst, box), value if source is None else checked_part(source, box))


def compute(
    shape: Sequence[int],
    dtype: Any,
    mask: Mask,
    run: Callable[[NkiTensor], Any],
    buffer: Any = SBUF,
) -> Tile:
    """A new tile, which `run` fills unless the mask leaves nothing."""
    result = allocate(tuple(shape), dtype, buffer)
    if mask is not NOWHERE:
        run(result)
    return Tile(result, mask)


# ---- Operators ----


def _dtype_of(value: Any) -> str:
    if not is_number(value):
        return as_tile(value).tensor.dtype
    if isinstance(value, np.generic) and value.dtype.itemsize <= 4:
        return _trace.dtype_name(value.dtype)
    return (
        "uint8"
        if isinstance(value, bool)
        else "int32"
        if hasattr(value, "__index__")
        else "float32"
    )


def promote(x: Any, y: Any) -> str:
    """The narrowest dtype that holds both; a float wins over an integer."""
    a, b = _dtype_of(x), _dtype_of(y)
    if a == b or (a in _dtypes.INTEGERS) != (b in _dtypes.INTEGERS):
        return b if a in _dtypes.INTEGERS else a
    if a in _dtypes.INTEGERS:
        both = np.promote_types(a, b)
        return both.name if both.itemsize <= 4 else "float32"
    if SIZES[a] == SIZES[b]:
        return "bfloat16" if SIZES[a] == 1 else "float32"
    return max(a, b, key=SIZES.__getitem__)


def joint_shape(*values: Any) -> Shape:
    shapes = [as_tile(value).shape for value in values if not is_number(value)]
    if not shapes:
        fail("at least one operand must be a tile")
    rank = max(map(len, shapes))
    return grids.broadcast_shapes(*((s[0], *[1] * (rank - len(s)), *s[1:]) for s in shapes))


def operand(value: Any, shape: Shape, mask: Mask) -> Any:
    tensor = read(value, mask)
    return tensor if is_number(tensor) else stretch(tensor, shape)


def _sign_extended(value: Any, dtype: str, mask: Mask) -> Any:
    """Bit operators see raw bits, so a signed tile is promoted first."""
    if is_number(value) or _dtype_of(value) not in ("int8", "int16") or mask is NOWHERE:
        return value
    return Tile(_math.copy(read(value, mask), dtype))


def binary(op: Any, x: Any, y: Any, dtype: Any = None, mask: Mask = EVERYWHERE) -> Tile:
    shape = joint_shape(x, y)
    if dtype is None and _operators.name_of(op).startswith("bitwise"):
        x, y = (_sign_extended(value, promote(x, y), mask) for value in (x, y))

    def run(result: NkiTensor) -> None:
        _math.combine(result, op, operand(x, shape, mask), operand(y, shape, mask))

    if dtype is None:
        dtype = promote(x, y)
        if dtype in _dtypes.INTEGERS and _operators.name_of(op) == "divide":
            dtype = _dtypes.float32
    return compute(shape, dtype, mask, run)


def _update(dst: Tile, op: Any, value: Any) -> Tile:
    """dst = op(dst, value), where the value's mask holds."""
    mask = EVERYWHERE if is_number(value) else as_tile(value).mask
    if not is_number(value) and value.size == dst.size and value.shape != dst.shape:
        value = Tile(read(value).reshape(dst.shape))
    if mask is EVERYWHERE and dst.tensor._on_chip:
        _math.combine(read(dst), op, read(dst), operand(value, dst.shape, mask))
    elif mask is not NOWHERE:
        write(dst, binary(op, dst, value, dst.dtype, mask))
    return dst


def _define_operator(name: str, op: Any, dtype: Any = None) -> None:
    def forward(self: Tile, other: Any) -> Any:
        if isinstance(other, Index) or (other is None and dtype is not None):
            return NotImplemented
        return binary(op, self, other, dtype)

    def backward(self: Tile, other: Any) -> Tile:
        return binary(op, other, self, dtype)

    def in_place(self: Tile, other: Any) -> Tile:
        return _update(self, op, other)

    methods = zip(("", "r", "i"), (forward, backward, in_place), strict=True)
    for prefix, method in itertools.islice(methods, 1 if dtype else 3):
        setattr(Tile, f"__{prefix}{name}__", named(method, f"__{prefix}{name}__"))


for _name, _op in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "mod": np.mod,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}.items():
    _define_operator(_name, _op)
for _name, _op in {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}.items():
    _define_operator(_name, _op, _dtypes.bool_)
