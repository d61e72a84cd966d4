"""Facts about the emulated hardware."""

from glia.torch._devices import get_logical_neuron_cores, get_platform_target
