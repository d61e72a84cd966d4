"""Every change that Glia makes to another library. Nothing here is public.

`table` lists the patches, and `patching` applies them. The other modules hold the replacements:
each is a function that takes what the library has, and returns what stands in its place. What a
library offers a hook for, such as a device or a back end, is registered there instead.
"""

# As in glia.torch: none of this package's modules may be half loaded when torch starts Glia.
import torch  # noqa: F401
