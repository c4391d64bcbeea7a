"""Writes seeds in the form of bundle.h."""

import struct
from pathlib import Path

U32, F32, TEXT, LIST = 4, 6, 8, 9


def write_bundle(path, files, prelude=b""):
    """`files` has a name, the bytes and the size of the hole for each."""
    Path(path).write_bytes(prelude + b"".join(b"\n=== %s %d\n%s" % (n.encode(), hole, b) for n, b, hole in files))


def gguf_value(value):
    """The kind and the bytes."""
    if isinstance(value, list):
        items = [gguf_value(item) for item in value]
        kind = items[0][0] if items else U32
        return LIST, struct.pack("<IQ", kind, len(items)) + b"".join(packed for _, packed in items)
    if isinstance(value, str):
        return TEXT, struct.pack("<Q", len(value.encode())) + value.encode()
    return (F32, struct.pack("<f", value)) if isinstance(value, float) else (U32, struct.pack("<I", value))


def gguf_setting(key, value):
    kind, packed = gguf_value(value)
    return gguf_value(key)[1] + struct.pack("<I", kind) + packed


def gguf_header(settings, tensor_count=0):
    return b"GGUF" + struct.pack("<IQQ", 3, tensor_count, len(settings)) + b"".join(settings)
