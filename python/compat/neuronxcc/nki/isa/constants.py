"""The enumerations that instructions take."""

# ruff: noqa: F401
from glia.nki._enums import engine, nc_version, oob_mode, reduce_cmd
from glia.nki.legacy.isa import dge_mode
