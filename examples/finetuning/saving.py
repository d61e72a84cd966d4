"""Save so that a run may be killed at any moment.

Trainer writes a checkpoint file by file, and would resume from a half-written one. Here a
checkpoint counts only once it is sealed: a last file, written when the rest is on disk, that also
records the settings which a resumed run must share. Older checkpoints are deleted after that.
"""

import contextlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerState

from finetuning import InputError

SEAL = "complete.json"

log = logging.getLogger(__name__)


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def seal(folder: Path, settings: dict[str, Any]) -> None:
    aside = folder / f"{SEAL}.partial"
    aside.write_text(json.dumps(settings, indent=2))
    sync(*folder.rglob("*"), folder)
    aside.rename(folder / SEAL)
    sync(folder, folder.parent)


def discard(folder: Path) -> None:
    (folder / SEAL).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def checkpoints(output: Path) -> dict[int, Path]:
    """The sealed checkpoints by their step, in order."""
    folders = (path.parent for path in output.glob(f"checkpoint-*/{SEAL}"))
    found = ((re.fullmatch(r"checkpoint-(\d+)", folder.name), folder) for folder in folders)
    return dict(sorted((int(match[1]), folder) for match, folder in found if match))


def find_checkpoint(request: str | None, output: Path, overwrite: bool) -> Path | None:
    """The checkpoint that --resume_from_checkpoint asks for, or None to start afresh."""
    newest = next(reversed(checkpoints(output).values()), None)
    if request is None or request.lower() == "false":
        if newest and not overwrite:
            raise InputError(
                f"{output} holds an earlier run. Continue it with --resume_from_checkpoint last,"
                " replace it with --overwrite_output_dir, or choose another --output_dir"
            )
        return None
    if request.lower() in ("last", "latest", "true"):
        if newest is None:
            log.warning("%s has no complete checkpoint, so training starts afresh", output)
        return newest
    if not (Path(request) / SEAL).is_file():
        hint = f"; the last complete one is {newest}" if newest else ""
        raise InputError(f"{request} is not a complete checkpoint{hint}")
    return Path(request)


def check_settings(checkpoint: Path, settings: dict[str, Any]) -> None:
    saved = json.loads((checkpoint / SEAL).read_text())
    changes = [f"{k} was {saved.get(k)}, not {v}" for k, v in settings.items() if saved.get(k) != v]
    if changes:
        raise InputError(f"{checkpoint} belongs to another run: {'; '.join(changes)}")
    if not (checkpoint / "optimizer.pt").is_file():
        raise InputError(
            f"{checkpoint} cannot be resumed: --save_only_model left out the optimizer"
        )


def final_weights(checkpoint: Path, args: Any) -> Path | None:
    """The checkpoint that training ends with, if `checkpoint` has reached --max_steps."""
    state = TrainerState.load_from_json(checkpoint / "trainer_state.json")
    if not 0 < args.max_steps <= state.global_step:
        return None
    if args.load_best_model_at_end and state.best_model_checkpoint:
        return Path(state.best_model_checkpoint)
    return checkpoint


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives a folder to write in, which takes the name of `folder` once it is whole."""
    new, old = (folder.with_name(f".{folder.name}.{state}") for state in ("partial", "old"))
    shutil.rmtree(new, ignore_errors=True)
    yield new
    sync(*new.rglob("*"), new)
    if folder.exists():
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
    new.rename(folder)
    sync(folder.parent)
    shutil.rmtree(old, ignore_errors=True)


class SealingTrainer(Trainer):  # type: ignore[misc]
    """A Trainer that seals each checkpoint before it deletes any other."""

    def __init__(self, settings: dict[str, Any], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.settings = settings

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        output, step = Path(self.args.output_dir), self.state.global_step
        folder = output / f"checkpoint-{step}"
        if self.args.should_save:
            discard(folder)
        self.accelerator.wait_for_everyone()

        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            super()._save_checkpoint(model, trial)
        finally:
            self.args.save_total_limit = limit
        self.accelerator.wait_for_everyone()

        if self.args.should_save:
            seal(folder, self.settings)
            so_far = [path for at, path in checkpoints(output).items() if at <= step]
            for path in so_far[:-limit] if limit and limit > 0 else []:
                if path.name != f"checkpoint-{self.state.best_global_step}":
                    discard(path)
