"""Companions of `torch.compile(backend="neuron")`."""

from glia.torch._graph_metrics import get_model_name, set_model_name
