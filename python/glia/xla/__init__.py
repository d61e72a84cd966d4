"""The lazy `xla` device, and the `torch_xla` package that drives it.

Nothing here is public. Users reach it through `torch_xla`, whose import names are in `_site/`.
Importing this package does not import torch.
"""
