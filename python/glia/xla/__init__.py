"""The lazy `xla` device, and the `torch_xla` package that drives it.

Nothing here is public. Users reach it through `torch_xla`, whose import names are in `_site/`.
"""

import sys


def _autoload() -> None:
    """Gives `import torch` the device wherever our `torch_xla` is within reach. It never raises."""
    from glia import _xla_environment
    from glia.torch import _shim

    try:
        if _shim.is_loaded() and _xla_environment.is_reachable():
            from glia.xla import _startup

            _startup.start()
    except Exception as error:  # whatever goes wrong, `import torch` must work
        print(f"glia: the xla device is not available: {error}", file=sys.stderr)


# As in glia.torch: none of this package's modules may be half loaded when torch calls the above.
import torch  # noqa: E402, F401
