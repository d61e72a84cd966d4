"""The PyTorch side of Glia: the `neuron` device and its `torch.compile` back end.

Nothing here is public. Users reach it through `torch.neuron`, `torch_neuronx` and `glia`.
"""

# Importing torch starts Glia, which imports this package's modules. So that none of them is half
# loaded then, torch is always imported before them.
import torch  # noqa: F401
