"""The version in the form of AWS's package: PyTorch's major and minor numbers, then our own."""

import importlib.metadata

import torch

__version__ = ".".join(
    [*torch.__version__.split(".")[:2], importlib.metadata.version("glia-neuron")]
)
