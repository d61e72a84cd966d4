"""Maps that span many tiles: ragged, transposed and broadcast ones, and their reductions."""

import pytest
import torch
from test_operators import assert_lowered

# Around the sides of a transposed tile, and large enough to be shared and prefetched.
SHAPES = [(2, 3, 70), (3, 17, 129), (2, 40, 65), (1, 33, 2100), (3, 130, 200)]
REDUCTIONS = [torch.sum, torch.amax, torch.amin]


def integers(shape, low, high, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(low, high, shape, generator=generator).to(dtype)


def reduced_across(reduce, combine):
    def run(x, y):
        return [reduce(combine(x, y.mT), dims) for dims in [(0, 2), (0, 1), (1, 2), (0, 1, 2)]]

    return run


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_padding_of_a_transposed_tile_changes_no_reduction(shape, dtype):
    for low, high in [(1, 9), (-9, -1)]:
        x = integers(shape, low, high, dtype)
        y = integers(shape, low, high, dtype, seed=1).mT.contiguous()
        for reduce in REDUCTIONS:
            assert_lowered(reduced_across(reduce, torch.add), x, y, rtol=0, atol=0)
    signs = integers(shape, 0, 2, dtype) * 2 - 1
    assert_lowered(lambda x, y: (x * y.mT).prod(2), signs, signs.flip(2).mT.contiguous())


@pytest.mark.parametrize("reduce", [torch.any, torch.all])
@pytest.mark.parametrize("compare", [torch.eq, torch.ne])
def test_the_padding_of_a_transposed_tile_changes_no_truth(reduce, compare):
    x = integers((3, 17, 129), 0, 9)
    y = x.mT.contiguous()
    y[1, 128, 5] = -1
    assert_lowered(reduced_across(reduce, compare), x, y)


@pytest.mark.parametrize("shape", [*SHAPES, (5, 7, 49), (2, 5, 513), (4, 1, 600)])
def test_broadcast_operands_follow_the_tile(shape):
    def run(x, across, *factors):
        return [x * f + g for f in factors for g in factors] + [across.mT * f + x for f in factors]

    kept = [(0,), (1,), (2,), (0, 1), (0, 2)]
    sizes = [[size if d in dims else 1 for d, size in enumerate(shape)] for dims in kept]
    factors = [integers(size, -99, 99, seed=seed) for seed, size in enumerate(sizes)]
    x = integers(shape, -9, 9)
    assert_lowered(run, x, x.flip(1).mT.contiguous(), *factors, rtol=0, atol=0)
