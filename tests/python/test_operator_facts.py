"""The C tables that name PyTorch's operators, against the PyTorch that is installed."""

import itertools
from fnmatch import fnmatchcase

import torch

from glia import _binding, _library

NAMES = [
    name.removeprefix("aten::")
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith("aten::")
]


def until_null(read):
    return list(itertools.takewhile(bool, map(read, itertools.count())))


def parameters_of(name):
    base, _, overload = name.partition(".")
    return [argument.name for argument in torch._C._get_schema(f"aten::{base}", overload).arguments]


def test_each_quirk_is_found_on_an_operator():
    library = _library.load()
    of_operator, of_parameter = library.glia_operator_quirks, library.glia_parameter_quirks
    rows = [row.contents for row in until_null(library.glia_operator_quirk_row)]
    assert rows
    for row in rows:
        names = [name for name in NAMES if fnmatchcase(name, row.name.decode())]
        if row.parameter is None:
            found = [of_operator(f"aten::{name}".encode()) for name in names]
        else:
            found = [
                of_parameter(f"aten::{name}".encode(), parameter.encode())
                for name in names
                for parameter in parameters_of(name)
                if fnmatchcase(parameter, row.parameter.decode())
            ]
        assert found and all(quirks & row.quirk for quirks in found), (row.name, row.parameter)
    assert of_operator(b"aten::convolution") and not of_operator(b"aten::convolution.out")
    assert not of_operator(b"other::convolution")


def test_autocast_lists_the_operators_that_cuda_does():
    read = _library.load().glia_autocast_operator
    listed = [
        name.decode()
        for policy in range(_binding.GLIA_AUTOCAST_POLICY_COUNT)
        for name in until_null(lambda index, policy=policy: read(policy, index))
    ]
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    on_cuda = [name for name in NAMES if has_kernel(f"aten::{name}", "AutocastCUDA")]
    if torch.__version__ < "2.14":
        listed.remove("linalg_matrix_sqrth")
    assert sorted(listed) == sorted(name for name in on_cuda if "cudnn_" not in name)
