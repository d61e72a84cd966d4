"""The functions and classes of libraries whose results depend only on their arguments.

A kernel that uses only these, its own code and plain data can keep its trace. Printing, warning and
logging count as pure: they happen when the kernel is traced, and give nothing back.
"""

import builtins
import sys
import types
from typing import Any

import numpy as np

_STANDARD = """
    abc bisect cmath collections contextlib copy dataclasses enum fractions functools heapq
    itertools math numbers operator re reprlib string struct textwrap types typing warnings
"""
_BUILTINS = """
    __build_class__ abs all any ascii bin callable chr delattr dir divmod format getattr hasattr
    hash hex id isinstance issubclass iter len locals max min next oct ord pow print repr round
    setattr sorted sum vars
"""
_OURS = ("glia.nki", "glia.torch._nki")
_NUMPY = {"numpy", "numpy.dtypes", "numpy.fft", "numpy.linalg"}
# What in those reads a file, the clock or a setting.
_NUMPY_EXCEPTIONS = """
    array2string array_repr array_str datetime64 fromfile fromregex genfromtxt get_include
    get_printoptions getbufsize geterr geterrcall load loadtxt memmap printoptions setbufsize seterr
    seterrcall
"""
_FUNCTIONS = {
    "builtins": _BUILTINS.split(),
    "argparse": ["Namespace"],
    "logging": ["debug", "info", "warning", "error", "critical"],
}
_BUILTIN_TYPES = {
    kind for kind in (*vars(builtins).values(), *vars(types).values()) if isinstance(kind, type)
}


def is_pure_module(name: str) -> bool:
    """Whether all that it offers is pure."""
    package = name.partition(".")[0]
    if package in ("nki", "neuronxcc", "ml_dtypes") or name.startswith(_OURS):
        return True
    return package in sys.stdlib_module_names and package.removeprefix("_") in _STANDARD.split()


def is_library(name: str) -> bool:
    """Whether its code is not worth following, since it soon ends in what cannot be watched."""
    package = name.partition(".")[0]
    return package in sys.stdlib_module_names or package in ("glia", "numpy", "torch")


def is_pure(definition: Any) -> bool:
    """For a class or a function. Its `__module__` may be borrowed, so the module must confirm."""
    module, name = (str(getattr(definition, key, "")) for key in ("__module__", "__name__"))
    if isinstance(definition, type) and type(definition) is type and definition in _BUILTIN_TYPES:
        return True
    if type(definition) is np.ufunc:
        return not all("O" in signature for signature in definition.types)  # np.frompyfunc's
    if getattr(sys.modules.get(module), "__dict__", {}).get(name) is not definition:
        return False
    if module in _NUMPY:
        return name not in _NUMPY_EXCEPTIONS.split()
    return is_pure_module(module) or name in _FUNCTIONS.get(module, ())
