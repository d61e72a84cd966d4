"""Facts about the emulated hardware."""

from glia.torch._devices import get_platform_target

__all__ = ["get_platform_target"]
