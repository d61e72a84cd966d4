"""Checkpoints that hold CPU tensors, and so load anywhere."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch

from glia.xla import _moving, _runtime


def _writes(master_only: bool, global_master: bool) -> bool:
    return not master_only or _runtime.is_master_ordinal(local=not global_master)


def save(
    data: Any, file_or_path: Any, master_only: bool = True, global_master: bool = False
) -> None:
    """`torch.save` of a CPU copy. Every rank calls it, and by default each host's first writes."""
    writes = _writes(master_only, global_master)
    on_host = _moving.maybe_convert_to_cpu(data, convert=writes)
    if writes:
        torch.save(on_host, file_or_path)


class TensorReference:
    """Stands for the file `<path>.tensors/tensor_<tid>.pt`, as in PyTorch/XLA's files."""

    __module__ = "torch_xla.utils.serialization"

    def __init__(self, tid: int) -> None:
        self.tid = tid


def tensors_folder(path: str | os.PathLike[str]) -> str:
    """Where the tensors of the checkpoint `path` are."""
    return f"{os.fspath(path)}.tensors"


def tensor_file(folder: str | os.PathLike[str], tid: int) -> str:
    return os.path.join(folder, f"tensor_{tid:d}.pt")


def save_in_pieces(
    data: Any, path: str | os.PathLike[str], master_only: bool = True, global_master: bool = False
) -> None:
    """Like `xm.save`, with a file for each xla tensor, so that the host holds one at a time."""
    _moving.maybe_convert_to_cpu(data, convert=False)
    if not _writes(master_only, global_master):
        return
    target, folder = Path(path), Path(tensors_folder(path))
    if target.is_dir():
        raise IsADirectoryError(
            f"{str(target)!r} is a folder, and the checkpoint's name is a file's"
        )
    # Written aside, so that a save that fails leaves the checkpoint before it whole.
    aside = Path(tempfile.mkdtemp(prefix=f"{target.name}.", suffix=".part", dir=target.parent))
    count = 0

    def write(tensor: torch.Tensor) -> object:
        nonlocal count
        if tensor.device.type != "xla":
            return tensor
        torch.save(_moving.moved(tensor, "cpu"), tensor_file(aside / "tensors", count))
        count += 1
        return TensorReference(count - 1)

    try:
        (aside / "tensors").mkdir()
        torch.save(_moving.replace(data, torch.Tensor, write), aside / "index")
        if folder.is_dir():
            folder.rename(aside / "old")
        (aside / "tensors").rename(folder)
        (aside / "index").replace(target)
    finally:
        shutil.rmtree(aside)


def load_pieces(path: str | os.PathLike[str]) -> Any:
    """Loads that to the CPU. As in PyTorch/XLA it unpickles any object, so trust the file."""

    def read(reference: TensorReference) -> Any:
        return torch.load(tensor_file(tensors_folder(path), reference.tid))

    return _moving.replace(torch.load(path, weights_only=False), TensorReference, read)
