"""Allocators, and directives for AWS's compiler."""

from glia import _lacking
from glia.nki.legacy.allocation import psum_allocators as psum
from glia.nki.legacy.allocation import sbuf_allocators as sbuf
from glia.nki.legacy.kernel import compiler_option as enable_stack_allocator
from glia.nki.legacy.kernel import compiler_option as force_auto_alloc
from glia.nki.legacy.kernel import compiler_option as skip_middle_end_transformations
from glia.nki.legacy.loops import scheduling_scope as allocation_scope
from glia.nki.legacy.loops import scheduling_scope as multi_buffer
from glia.nki.legacy.loops import scheduling_scope as no_reorder

__getattr__ = _lacking.attributes(__name__)
