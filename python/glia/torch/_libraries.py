"""Teaches the device to two libraries that work from a fixed list of devices.

Programs that do not use the device see no change.
"""

import functools
import importlib
import sys
import types
from pathlib import Path
from typing import Any

import torch

from glia.torch import _devices


def adapt_trainer() -> None:
    """Adds the device's random state to Trainer's checkpoints, so that dropout resumes exactly.

    This cannot be done as torch is imported: Trainer's module may be half loaded then, or never
    wanted. It is done when the devices are seeded, which every Trainer does as it is made.
    """
    if trainer_type := getattr(sys.modules.get("transformers.trainer"), "Trainer", None):
        _keep_random_state(trainer_type)


@functools.cache
def _keep_random_state(trainer_type: Any) -> None:
    save = getattr(trainer_type, "_save_rng_state", None)
    load = getattr(trainer_type, "_load_rng_state", None)
    if save is None or load is None:
        return
    neuron = torch.get_device_module("neuron")

    def state_file(trainer: Any, checkpoint: str) -> Path:
        return Path(checkpoint, f"neuron_rng_state_{trainer.args.process_index}.pth")

    @functools.wraps(save)
    def save_state(trainer: Any, output_dir: str) -> None:
        save(trainer, output_dir)
        if trainer.args.device.type == "neuron":
            torch.save(neuron.get_rng_state(trainer.args.device), state_file(trainer, output_dir))

    @functools.wraps(load)
    def load_state(trainer: Any, checkpoint: str | None) -> None:
        load(trainer, checkpoint)
        if checkpoint is None or trainer.args.device.type != "neuron":
            return
        # A checkpoint from another device has no such file.
        if (path := state_file(trainer, checkpoint)).is_file():
            neuron.set_rng_state(torch.load(path, weights_only=True), trainer.args.device)

    trainer_type._save_rng_state = save_state
    trainer_type._load_rng_state = load_state


class _Moving:
    """A safetensors file, or a slice from one, that is read on the host and moved to a device."""

    def __init__(self, source: Any, device: torch.device) -> None:
        self._source, self._device = source, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __enter__(self) -> "_Moving":
        self._source.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._source.__exit__(*exception)

    def __getitem__(self, index: Any) -> Any:
        return self._source[index].to(self._device)

    def get_slice(self, name: str) -> "_Moving":
        return _Moving(self._source.get_slice(name), self._device)

    def get_tensor(self, name: str) -> Any:
        return self._source.get_tensor(name).to(self._device)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._source.offset_keys()}


def adapt_safetensors() -> None:
    """Lets `safe_open`, which all of safetensors' loading goes through, take the device.

    Modules that were imported before the device was loaded have references of their own.
    """
    try:
        module: Any = importlib.import_module("safetensors")
    except ImportError:
        return
    original = module.safe_open

    # The original cannot be subclassed, and must stay a type for annotations and `isinstance`.
    class Opener(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original | _Moving)

        def __getattr__(cls, name: str) -> Any:
            return getattr(original, name)

        def __call__(cls, filename: Any, framework: str, device: Any = "cpu", **more: Any) -> Any:
            kind = str(device).partition(":")[0]
            if kind not in _devices.KINDS or framework not in ("pt", "torch"):
                return original(filename, framework, device, **more)
            return _Moving(original(filename, framework, "cpu", **more), torch.device(device))

    opener = Opener("safe_open", (), {"__doc__": original.__doc__})
    for holder in list(sys.modules.values()):
        names = vars(holder) if type(holder) is types.ModuleType else {}
        if (
            names.get("safe_open") is original
            and holder.__name__ != "safetensors._safetensors_rust"
        ):
            names["safe_open"] = opener
