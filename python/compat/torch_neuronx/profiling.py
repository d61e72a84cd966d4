"""Settings and an exporter for torch.profiler."""

from glia.torch._profiling import NeuronConfig, NeuronProfiler, NRTProfilerError, ProfileMode
