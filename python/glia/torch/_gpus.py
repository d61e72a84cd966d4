"""Whether PyTorch could use a GPU in this process, found without starting the GPU's driver.

Once that has started, a forked child cannot use the GPU, and CUDA_VISIBLE_DEVICES is not read
again. PyTorch's own count starts it whenever the vendor's management library cannot answer.
"""

import glob
import warnings
from collections.abc import Callable
from types import ModuleType

import torch

# The drivers' device files: NVIDIA's, AMD's, and WSL's for any vendor.
_CUDA_FILES = ("/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu", "/dev/dxg")
_ROCM_FILES = ("/dev/kfd", "/dev/dxg")
_XPU_FILES = ("/dev/dri/renderD*", "/dev/dxg")


def _has_devices(module: ModuleType, count: Callable[[], int], files: tuple[str, ...]) -> bool:
    """`count` asks the management library, and gives -1 if that cannot tell."""
    if module._is_compiled():
        if (found := count()) >= 0:
            return found > 0
        if any(map(glob.glob, files)):
            return True
    # There is no driver that these could start.
    return bool(module.device_count() or module.is_available())


def _has_cuda() -> bool:
    if not torch.cuda._parse_visible_devices():
        return False
    if torch.version.hip:
        return _has_devices(torch.cuda, torch.cuda._device_count_amdsmi, _ROCM_FILES)
    return _has_devices(torch.cuda, torch.cuda._device_count_nvml, _CUDA_FILES)


def is_present() -> bool:
    """Whether there is a visible GPU of the kind that PyTorch was built for."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _has_cuda() or _has_devices(torch.xpu, torch.xpu._device_count_zes, _XPU_FILES)
    except Exception:  # PyTorch cannot tell, and a GPU's programs have more to lose
        return bool(torch.version.cuda or torch.version.hip or torch.version.xpu)
