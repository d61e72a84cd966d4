"""The binding is what its headers say, and lays structs out as the C compiler does."""

import ctypes
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from glia import _binding, _library

ROOT = Path(__file__).parents[2]
tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tools/binding.py")))

SAMPLE_HEADER = """
#include <stdbool.h>
#include "glia/glia.h"
#define WIDTH (1 << 2)
#define NO_NUMBER "text"
#define TWICE(x) (2 * (x))
typedef struct hidden hidden_t;
typedef enum color { RED = -1, GREEN = WIDTH + 1, BLUE } color_t;
typedef struct node node_t;
typedef int (*visit_fn)(const node_t *node, void *context);
struct point { float x, y; };
struct node {
  char tag;
  node_t *next;
  struct { short low, high; } range;
  union { int64_t whole; double real; };
  struct point corners[2][3];
  enum { SMALL, LARGE } size;
  unsigned flag : 1, count : 7;
  const char *from;
  char bytes[WIDTH + 1];
  void (*release)(hidden_t *);
  bool last;
  int32_t rest[];
};
GLIA_API int walk(const node_t *first, visit_fn visit, void *context);
GLIA_API struct point scaled(struct point point, const float factors[2]);
int not_exported(void);
"""
SAMPLE_SOURCE = """
int walk(const node_t *first, visit_fn visit, void *context) {
  return first ? visit(first, context) + walk(first->next, visit, context) : 0;
}
struct point scaled(struct point point, const float factors[2]) {
  return (struct point){point.x * factors[0], point.y * factors[1]};
}
"""


def compile_c(source, *options):
    done = subprocess.run(
        ["cc", *tool.FLAGS, *options, "-xc", "-"], input=source, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def members(record, path="", start=0):
    """The name in C, offset and size of each member, and of those of its own members."""
    for name, kind, *bits in record._fields_:
        offset, inner = start + getattr(record, name).offset, path
        if not bits and name not in getattr(record, "_anonymous_", ()):
            yield path + name.removesuffix("_"), offset, ctypes.sizeof(kind)
            inner = f"{path}{name}."
        if hasattr(kind, "_fields_"):
            yield from members(kind, inner, offset)


def assert_compiler_agrees(includes, module, python):
    claims = [f"{name} == {getattr(python, name)}" for name in module.constants]
    for name, spelling in module.c_names.items():
        record = getattr(python, name)
        claims.append(f"sizeof({spelling}) == {ctypes.sizeof(record)}")
        claims.append(f"_Alignof({spelling}) == {ctypes.alignment(record)}")
        for member, offset, size in members(record):
            claims.append(f"offsetof({spelling}, {member}) == {offset}")
            if size:
                claims.append(f"sizeof((({spelling} *)0)->{member}) == {size}")
    assert module.constants and module.c_names
    asserts = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    compile_c(includes + asserts, "-fsyntax-only")


@pytest.fixture(scope="module")
def module():
    return tool.Module(tool.includes())


def test_binding_is_up_to_date(module):
    if tool.PATH.read_text() != module.text():
        pytest.fail("a header has changed: run `make binding`")


def test_layouts_and_constants_are_the_compilers(module):
    assert_compiler_agrees(tool.includes(), module, _binding)


def test_library_has_every_declared_function():
    names = [name for name in _binding.SIGNATURES if not name.startswith("glia_shim_")]
    assert [name for name in names if not hasattr(_library.load(), name)] == []


def test_wrong_arguments_do_not_reach_c():
    with pytest.raises(ctypes.ArgumentError):
        _library.load().glia_counter(b"programs", ctypes.c_int32())


def test_any_ordinary_header_can_be_bound(tmp_path):
    (tmp_path / "sample.h").write_text(SAMPLE_HEADER)
    includes = f'#include "{tmp_path / "sample.h"}"\n'
    module = tool.Module(includes)
    (tmp_path / "sample.py").write_text(module.text())
    sample = SimpleNamespace(**runpy.run_path(str(tmp_path / "sample.py")))
    assert_compiler_agrees(includes, module, sample)
    assert (sample.WIDTH, sample.RED, sample.BLUE, sample.LARGE) == (4, -1, 6, 1)
    assert not {"NO_NUMBER", "TWICE", "not_exported"} & {*vars(sample), *sample.SIGNATURES}

    compile_c(includes + SAMPLE_SOURCE, "-shared", "-fPIC", "-o", tmp_path / "sample.so")
    library = ctypes.CDLL(str(tmp_path / "sample.so"))
    for name in ("walk", "scaled"):
        function = getattr(library, name)
        function.restype, *function.argtypes = sample.SIGNATURES[name]
    first = sample.node_t(whole=3, next=ctypes.pointer(sample.node_t(whole=4)))
    assert library.walk(first, sample.visit_fn(lambda node, _: node.contents.whole), None) == 7
    point = library.scaled(sample.point(1, 2), (ctypes.c_float * 2)(3, 4))
    assert (point.x, point.y) == (3, 8)


@pytest.mark.slow
def test_mypy_checks_calls_and_fields(tmp_path):
    program = """import ctypes
from glia import _binding, _library
_library.load().glia_counter(b"programs", ctypes.c_int64())
_library.load().glia_counter(b"programs", ctypes.c_int32())
_library.load().glia_no_such_function()
_binding.glia_site_t().no_such_field
"""
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent"]
    done = subprocess.run([*command, "-c", program], cwd=ROOT, capture_output=True, text=True)
    lines = [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line]
    assert lines == ["4", "5", "6"], done.stdout
