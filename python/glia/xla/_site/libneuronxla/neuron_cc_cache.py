"""The compile cache."""

from glia import _lacking
from glia.xla._cache_classes import (
    CacheUrl,
    CompileCache,
    CompileCacheFs,
    CompileCacheS3,
    create_compile_cache,
)

__getattr__ = _lacking.attributes(__name__)
