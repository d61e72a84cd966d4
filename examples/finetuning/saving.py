"""Save so that a run may be killed at any moment.

Trainer writes a checkpoint file by file, and would resume from a half-written one. Here a
checkpoint counts only once it is sealed: a last file, written when the rest is on disk, that also
records the settings which a resumed run must share. Older checkpoints are deleted after that.
A folder that is being replaced waits as .NAME.old until the new one is whole, and is put back if
the run ends first.
"""

import contextlib
import fcntl
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from transformers import Trainer, TrainerState

from finetuning import InputError

SEAL = "complete.json"
DRAFT = f"{SEAL}.partial"  # there from the start, which tells our unfinished folders from others'
RESULTS = ("adapter", "merged")
DIVERGED = "training diverged: the adapter is not finite. Lower --learning_rate"

log = logging.getLogger(__name__)


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def seal(folder: Path, settings: dict[str, Any]) -> None:
    draft = folder / DRAFT
    draft.write_text(json.dumps(settings, indent=2))
    sync(*folder.rglob("*"), folder)
    draft.rename(folder / SEAL)
    sync(folder, folder.parent)


def discard(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        (folder / SEAL).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
    else:
        folder.unlink(missing_ok=True)


def aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")


def is_whole(folder: Path) -> bool:
    return folder.exists() if folder.name in RESULTS else (folder / SEAL).exists()


def settle(folder: Path) -> None:
    """Ends the replacing of `folder`: the old one goes if the new one is whole, or else returns."""
    if is_whole(folder):
        discard(aside(folder))
    elif aside(folder).exists():
        discard(folder)
        aside(folder).rename(folder)


@contextlib.contextmanager
def claiming(output: Path) -> Iterator[None]:
    """Keeps other runs out of the folder, and settles what a killed one was replacing."""
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
        descriptor = os.open(output, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"--output_dir {output} cannot be written: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is using {output}; choose another --output_dir"
            ) from None
        except OSError as error:  # as on some network file systems
            log.warning("%s cannot be locked against other runs: %s", output, error.strerror)
        for name in (*RESULTS, "checkpoint-*"):
            for old in list(output.glob(f".{name}.old")):
                settle(output / old.stem[1:])
        yield
    finally:
        os.close(descriptor)


def check_finite(folder: Path) -> None:
    """A ruined adapter must not take the place of a sound one."""
    weights = load_file(folder / "adapter_model.safetensors").values()
    if not all(weight.isfinite().all() for weight in weights):
        raise InputError(DIVERGED)


def checkpoints(output: Path) -> dict[int, Path]:
    """The sealed checkpoints by their step, in order."""
    folders = (path.parent for path in output.glob(f"checkpoint-*/{SEAL}"))
    found = ((re.fullmatch(r"checkpoint-(\d+)", folder.name), folder) for folder in folders)
    return dict(sorted((int(match[1]), folder) for match, folder in found if match))


def holds_a_run(output: Path) -> bool:
    """Whether there is a result or a checkpoint to lose, be it another script's."""
    saved = (path.parent for path in output.glob("checkpoint-*/trainer_state.json"))
    finished = any(not (folder / DRAFT).exists() for folder in saved)
    return finished or any(any((output / name).glob("*")) for name in RESULTS)


def continues(checkpoint: Path | None, output: Path) -> bool:
    """Whether resuming from `checkpoint` carries on the run that is in `output`."""
    return checkpoint is not None and any(map(checkpoint.samefile, checkpoints(output).values()))


def find_checkpoint(request: str | None, output: Path, overwrite: bool) -> Path | None:
    """The checkpoint that --resume_from_checkpoint asks for, or None to start afresh."""
    newest = next(reversed(checkpoints(output).values()), None)
    last = request is not None and request.lower() in ("last", "latest", "true")
    if last or request is None or request.lower() == "false":
        found = newest if last else None
    elif not ((found := Path(request)) / SEAL).is_file():
        hint = f"; the last complete one is {newest}" if newest else ""
        raise InputError(f"{request} is not a complete checkpoint{hint}")
    if not (overwrite or continues(found, output)) and holds_a_run(output):
        resume = "Continue it with --resume_from_checkpoint last, replace" if newest else "Replace"
        raise InputError(
            f"{output} holds an earlier run. {resume} it with --overwrite_output_dir,"
            " or choose another --output_dir"
        )
    if last and not found:
        log.warning("%s has no complete checkpoint, so training starts afresh", output)
    return found


def settings_of(checkpoint: Path) -> Any:
    try:
        return json.loads((checkpoint / SEAL).read_text())
    except ValueError:
        raise InputError(
            f"{checkpoint / SEAL} is damaged; resume from another checkpoint"
        ) from None


def check_settings(checkpoint: Path, settings: dict[str, Any]) -> None:
    saved = settings_of(checkpoint)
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
    new = folder.with_name(f".{folder.name}.partial")
    discard(new)
    try:
        yield new
        sync(*new.rglob("*"), new)
        if os.path.lexists(folder):
            folder.rename(aside(folder))
        new.rename(folder)
        sync(folder.parent)
    finally:
        settle(folder)
        discard(new)


class SealingTrainer(Trainer):  # type: ignore[misc]
    """A Trainer that seals each checkpoint before it deletes any other."""

    def __init__(self, settings: dict[str, Any], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.settings = settings
        # Trainer would delete checkpoints before the new one is sealed, and again at the end.
        self.limit, self.args.save_total_limit = self.args.save_total_limit, None

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        output, step = Path(self.args.output_dir), self.state.global_step
        folder = output / f"checkpoint-{step}"
        if self.args.should_save:
            if is_whole(folder):  # the run was resumed from an earlier one
                folder.rename(aside(folder))
            discard(folder)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / DRAFT).touch()
        self.accelerator.wait_for_everyone()
        super()._save_checkpoint(model, trial)
        self.accelerator.wait_for_everyone()

        if self.args.should_save:
            check_finite(folder)
            seal(folder, self.settings)
            settle(folder)
            so_far = [path for at, path in checkpoints(output).items() if at <= step]
            for path in so_far[: -self.limit] if self.limit and self.limit > 0 else []:
                if path.name != f"checkpoint-{self.state.best_global_step}":
                    discard(path)
