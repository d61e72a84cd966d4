"""A metric, as both `torch_neuronx` and `torch_xla` keep one."""

import time
from collections import deque


class Metric:
    """The number and the sum of all samples, and the latest of them as (time, value)."""

    def __init__(self) -> None:
        self.count = 0
        self.total = 0
        self.latest: deque[tuple[float, int]] = deque(maxlen=1024)

    def add(self, value: int) -> None:
        self.count += 1
        self.total += value
        self.latest.append((time.time(), value))
