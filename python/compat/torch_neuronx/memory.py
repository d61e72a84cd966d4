"""Memory statistics."""

from glia.torch._memory import *
