"""Named ranges. No XLA trace is taken."""

from glia import _lacking
from glia.xla._profiler import StepTrace, Trace, start_server, start_trace, stop_trace, trace
from glia.xla._profiler import Trace as trace_me
from glia.xla._profiler import trace as trace_detached

__getattr__ = _lacking.attributes(__name__)
