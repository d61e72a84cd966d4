"""The compile cache as `libneuronxla` presents it to other libraries.

Glia's own compiler never goes through these classes. optimum-neuron replaces
`create_compile_cache` with a function that asks the Hugging Face Hub, and so that is never called.
"""

import dataclasses
from pathlib import Path

from glia import _compile_cache, _compiler_flags


@dataclasses.dataclass(frozen=True)
class CacheUrl:
    """Where a cache is. `url_type` is "fs" or "s3"."""

    url: str
    url_type: str = "fs"

    @classmethod
    def get_cache_url(cls, cache_dir: str | None = None) -> "CacheUrl":
        """That folder, or by default the one that this process compiles into.

        Raises for S3, as compiling would.
        """
        flags = _compiler_flags.from_environment()
        if cache_dir:
            flags = dataclasses.replace(flags, cache_dir=str(cache_dir))
        return cls(str(_compile_cache.root(flags)))

    def is_s3(self) -> bool:
        return self.url_type == "s3"


class CompileCache:
    """What every kind of cache has. Making one touches no file."""

    def __init__(self, cache_url: CacheUrl) -> None:
        self.cache_url = cache_url
        self.cache_path = cache_url.url


class CompileCacheFs(CompileCache):
    """A cache in a local folder."""

    def get_cache_dir_with_cache_key(self, cache_key: str) -> str:
        return str(_compile_cache.version_folder(Path(self.cache_path)) / cache_key)

    def exists(self, path: str) -> bool:
        return Path(path).exists()


class CompileCacheS3(CompileCache):
    """Only for `isinstance`."""

    def __init__(self, cache_url: CacheUrl) -> None:
        raise NotImplementedError(
            f"Glia keeps no compile cache on S3, such as {cache_url.url!r}: give it a local folder"
        )


def create_compile_cache(cache_url: CacheUrl) -> CompileCache:
    return CompileCacheS3(cache_url) if cache_url.is_s3() else CompileCacheFs(cache_url)
