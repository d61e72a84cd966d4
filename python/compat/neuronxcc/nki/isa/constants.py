"""The enumerations that instructions take."""

from glia.nki._enums import engine, nc_version, oob_mode, reduce_cmd
from glia.nki.legacy.isa import dge_mode
