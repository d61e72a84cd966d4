"""Collectives inside a kernel, over torch.distributed."""

from glia.nki._collectives import *
