"""Streams and events."""

from glia.torch._streams import Event, Stream, current_stream, default_stream, set_stream, stream
