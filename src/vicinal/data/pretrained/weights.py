"""The side files in which an ONNX graph keeps weights, read from its protobuf encoding.

They must be known before onnxruntime opens them: to download them, to hash them, and to refuse
a path that leaves the model's folder.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

# For each kind of message in onnx.proto, the numbers of the fields that can lead to a tensor.
_NESTED = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
_VARINT, _BYTES = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}


def side_files(graph: Path) -> list[str]:
    """Return the paths as the graph writes them. Raise ValueError if it is no protobuf."""
    found = set()
    with graph.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pending = [("model", slice(0, len(data)))]
        while pending:
            kind, span = pending.pop()
            if kind == "entry":
                entry = {number: data[part] for number, part in _fields(data, span)}
                if entry.get(1) == b"location":
                    found.add(entry.get(2, b"").decode())
            else:
                nested = _NESTED[kind]
                pending += [(nested[n], part) for n, part in _fields(data, span) if n in nested]
    return sorted(found)


def _fields(data: mmap.mmap, span: slice) -> Iterator[tuple[int, slice]]:
    """Yield the number and place of each field that holds bytes or a message."""
    at = span.start
    while at < span.stop:
        tag, at = _varint(data, at)
        number, encoding = divmod(tag % 2**32, 8)  # protobuf drops a tag's higher bits
        if encoding == _VARINT:
            length, at = 0, _varint(data, at)[1]
        elif encoding == _BYTES:
            length, at = _varint(data, at)
        elif encoding in _FIXED_LENGTHS:
            length = _FIXED_LENGTHS[encoding]
        else:
            raise ValueError("not in the ONNX format")
        if number == 0 or at + length > span.stop:
            raise ValueError("cut short, or not in the ONNX format")
        if encoding == _BYTES:
            yield number, slice(at, at + length)
        at += length


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError("cut short, or not in the ONNX format")
