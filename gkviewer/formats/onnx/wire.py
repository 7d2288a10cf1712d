"""Reading an ONNX file without its weights.

Protobuf copies every field that it parses. So large tensors are cut out of the message first, and each is left with a
note of where in the file its bytes lie. That needs only the outline of protobuf's wire format: a field is a varint of
its number and kind, followed by a value, which for a message or bytes begins with its length.
"""

from collections.abc import Iterator
from mmap import mmap

from gkviewer.formats.onnx.values import OWN_FILE, schema
from gkviewer.formats.weights import INLINE_BYTES

_SIZED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_RAW_DATA = 9
_HOLDS_TENSORS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
"""For each kind of message, the fields that may lead to a tensor."""
_MAX_DEPTH = 100


def _varint(content: mmap, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    if (first := content[at]) < 0x80:  # as nearly all are
        return first, at + 1
    value = 0
    for place in range(10):
        byte = content[at + place]
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _as_varint(value >> 7)


def _large_fields(content: mmap, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each one's number, and where it starts, where its value starts, and where it ends."""
    while at < end:
        start = at
        tag, at = _varint(content, at)
        if tag & 7 == _SIZED:
            length, value_start = _varint(content, at)
            at = value_start + length
            if length > INLINE_BYTES and at <= end:
                yield tag >> 3, start, value_start, at
        else:
            at = at + _FIXED_BYTES[tag & 7] if tag & 7 else _varint(content, at)[1]
    if at != end:
        raise ValueError


def _place(offset: int, length: int) -> bytes:
    """Fields of a TensorProto, which protobuf merges with the rest."""
    entries = [{"key": OWN_FILE, "value": f"{offset} {length}"}]
    return bytes(schema().TensorProto(external_data=entries).SerializeToString())


def _message(content: mmap, kind: str, start: int, end: int, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise ValueError
    pieces = []
    copied_to = start
    for number, field_start, value_start, field_end in _large_fields(content, start, end):
        if kind == "tensor" and number == _RAW_DATA:
            replacement = _place(value_start, field_end - value_start)
        elif number in _HOLDS_TENSORS[kind]:
            inner = _message(content, _HOLDS_TENSORS[kind][number], value_start, field_end, depth + 1)
            replacement = _as_varint(number << 3 | _SIZED) + _as_varint(len(inner)) + inner
        else:
            continue
        pieces += [content[copied_to:field_start], replacement]
        copied_to = field_end
    return b"".join([*pieces, content[copied_to:end]])


def without_weights(content: mmap) -> bytes | None:
    """The model with its large tensors cut out. None if the bytes are no protobuf message."""
    try:
        return _message(content, "model", 0, len(content), 0)
    except (ValueError, LookupError):
        return None
