"""Makes `torch.load` take `map_location="xla"`, and `torch.save` refuse what would not load."""

import functools
import inspect
import io
from typing import Any

import torch

from glia.xla import _devices

_PRIORITY = 27  # among PyTorch's own devices. It only has to differ from theirs


def _tag(storage: Any) -> str | None:
    return str(storage.device) if storage.device.type == "xla" else None


def _restore(storage: Any, location: str) -> Any:
    if location.partition(":")[0] != "xla":
        return None
    as_bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return as_bytes.to(_devices.resolve(location)).untyped_storage()


def _refuse_device_tensors(given: dict[str, Any]) -> None:
    """PyTorch saves an xla tensor as a CPU tensor that loading moves back. The legacy format fills
    CPU tensors only after that, so the move would copy memory that holds nothing yet."""
    if given["_use_new_zipfile_serialization"]:
        return
    pickler = given["pickle_module"].Pickler

    class Search(pickler):  # type: ignore[misc,valid-type]
        def persistent_id(self, item: object) -> str | None:
            if isinstance(item, torch.Tensor) and item.device.type == "xla":
                raise RuntimeError(
                    "torch.save's legacy format would load xla tensors as garbage, so nothing was"
                    " written. Drop _use_new_zipfile_serialization=False, or move them to the CPU"
                )
            return "skipped" if torch.is_storage(item) else None

    Search(io.BytesIO(), protocol=given["pickle_protocol"]).dump(given["obj"])


def _check_before_saving() -> None:
    original = torch.serialization.save
    signature = inspect.signature(original)

    @functools.wraps(original)
    def save(*args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        _refuse_device_tensors(call.arguments)
        original(*args, **kwargs)

    torch.save = torch.serialization.save = save
    # TorchScript knows its builtins by identity, and would try to compile the wrapper.
    torch.jit._builtins._register_builtin(save, "aten::save")


def adapt() -> None:
    torch.serialization.register_package(_PRIORITY, _tag, _restore)
    _check_before_saving()
