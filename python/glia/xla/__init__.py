"""The lazy `xla` device, and the `torch_xla` package that drives it.

Nothing here is public. Users reach it through `torch_xla`, whose import names are in `_site/`.
"""

# As in glia.torch: none of this package's modules may be half loaded when torch starts Glia.
import torch  # noqa: F401
