"""The rules about the shapes that `torch.compile` is given."""

from collections.abc import Sequence
from typing import Any

import torch

from glia.check import _journal
from glia.torch import _tracing


def judge_shapes(asked_for_dynamic: bool, inputs: Sequence[Any]) -> None:
    if asked_for_dynamic:
        text = "torch.compile with dynamic shapes raises on Trainium."
        _journal.find("dynamic-true", text, _tracing.compiled_caller())
    elif any(isinstance(value, torch.SymInt) and value.node.has_hint() for value in inputs):
        text = "A size has changed, so Dynamo made it symbolic, which Trainium may refuse."
        _journal.find("turned-symbolic", text, _tracing.compiled_caller())
