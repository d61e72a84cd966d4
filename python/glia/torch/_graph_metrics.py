"""`get_dynamo_metrics`: a record of each graph that `torch.compile` has handed over."""

import itertools
import time
from collections import deque
from dataclasses import dataclass, replace

_MAX_RECORDS = 1024


@dataclass
class GraphMetrics:
    """One forward or backward graph. The last two times grow when it first runs."""

    graph_id: int
    graph_name: str
    model_name: str
    has_collectives: bool
    graph_node_count: int
    timestamp: float
    torch_neuronx_fx_passes_us: int = 0
    torch_neuronx_lower_us: int = 0
    torch_neuronx_compile_us: int = 0


_graphs: deque[GraphMetrics] = deque(maxlen=_MAX_RECORDS)
_graph_ids = itertools.count()
_model_name = "model_default"


def add_graph(node_count: int, has_collectives: bool) -> GraphMetrics:
    number = next(_graph_ids)
    name = f"{_model_name}_graph_{number}"
    record = GraphMetrics(number, name, _model_name, has_collectives, node_count, time.time())
    _graphs.append(record)
    return record


def get_dynamo_metrics() -> list[GraphMetrics]:
    """A record for each of the latest 1,024 graphs that `torch.compile` has handed over."""
    return [replace(record) for record in _graphs]


def reset_dynamo_metrics() -> None:
    """Forgets the records."""
    _graphs.clear()


def set_model_name(name: str) -> None:
    """Names the model in the records of later graphs."""
    global _model_name
    _model_name = name


def get_model_name() -> str:
    """The name that `set_model_name` gave, or "model_default"."""
    return _model_name
