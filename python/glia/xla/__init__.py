"""The lazy `xla` device, and the `torch_xla` package that drives it.

Nothing here is public. Users reach it through `torch_xla`, whose import names are in `_site/`.
Importing this package does not import torch.
"""

import functools
import sys


@functools.cache
def _autoload() -> None:
    """Gives `import torch` the device wherever our `torch_xla` is within reach. It never raises."""
    from glia.torch import _shim
    from glia.xla import _environment

    try:
        if _shim.is_loaded() and _environment.is_reachable():
            from glia.xla import _startup

            _startup.start()
    except Exception as error:  # whatever goes wrong, `import torch` must work
        print(f"glia: the xla device is not available: {error}", file=sys.stderr)
