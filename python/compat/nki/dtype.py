"""The dtypes, which are plain strings."""

from glia.nki._dtypes import *
