"""The routines' C as one library, and the records of sizes by which Python tells a routine its work.

The library is compiled once for a machine, since no size is baked into it. Its structs come from the records here.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from gkviewer.codegen.c.dialect import C

PANEL = 64
"""How many neighbouring columns of a result one task takes."""
STRIP = 16
"""A panel's width is padded to a multiple of this, which every vector's width divides."""
TILE_ROWS = 6
MOST_BLOCK_ROWS = 192
MOST_BLOCK_FILTERS = 516
MOST_BLOCK_DEPTH = 320
MOST_FRAMED_TAPS = 1024
MOST_FEATURES = 256
MOST_SEQUENCES = 24
MOST_RECALLED = 2**15
"""The floats of all the gates of a block of sequences."""
PATCH_FLOATS = 8192
MOST_WINDOW_STRIDE = 32
FLAGS = ("-ffp-contract=fast",)
"""A product's terms are added by fused multiply-adds, as in any BLAS."""
_FILES = (
    "tiles.c",
    "products.c",
    "convolutions.c",
    "frames.c",
    "spreading.c",
    "windows.c",
    "attention.c",
    "recurrence.c",
)
_MACROS = """\
#include <string.h>
typedef long long Size;
#define ALIGNED __attribute__((aligned(64)))
#define SIMD _Pragma("omp simd")
#define UNROLLED _Pragma("GCC unroll 16")
#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif
"""


class Packing(NamedTuple):
    depth: int
    columns: int
    is_transposed: int


class Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    row_stride: int
    depth_stride: int
    """These two are of the left-hand matrix."""
    left_batch_stride: int
    right_batch_stride: int
    block_rows: int
    block_depth: int


class Convolving(NamedTuple):
    parts: int
    """The images times the groups."""
    groups: int
    channels: int
    filters: int
    """These two are of one group."""
    height: int
    kernel_height: int
    stride_y: int
    dilation_y: int
    pad_top: int
    out_height: int
    width: int
    kernel_width: int
    stride_x: int
    dilation_x: int
    pad_left: int
    out_width: int
    block_filters: int
    block_channels: int


class Sliding(NamedTuple):
    planes: int
    channels: int
    height: int
    kernel_height: int
    stride_y: int
    dilation_y: int
    pad_top: int
    out_height: int
    width: int
    kernel_width: int
    stride_x: int
    dilation_x: int
    pad_left: int
    out_width: int
    block_planes: int
    block_rows: int
    block_columns: int


class FramedAxis(NamedTuple):
    size: int
    taps: int
    stride: int
    dilation: int
    pad: int
    outputs: int
    phases: int
    pitch: int
    """How many places a phase has along it."""


class Framing(NamedTuple):
    groups: int
    channels: int
    filters: int
    """These two are of one group."""
    z: FramedAxis
    y: FramedAxis
    x: FramedAxis
    places: int
    """From the first window's to the last's."""
    phase_floats: int
    block_filters: int
    block_channels: int


class SlidingAxis(NamedTuple):
    size: int
    taps: int
    stride: int
    dilation: int
    pad: int
    outputs: int


class Spreading(NamedTuple):
    z: SlidingAxis
    y: SlidingAxis
    x: SlidingAxis
    """As the convolution has them that this is the transpose of, so `size` is the result's."""
    block_rows: int
    block_columns: int


class Transposing(NamedTuple):
    rows: int
    columns: int


class Strides(NamedTuple):
    batch: int = 0
    head: int = 0
    position: int = 0
    feature: int = 0


class Mask(NamedTuple):
    kind: int = 0
    fill: float = 0.0
    strides: Strides = Strides()


class Attending(NamedTuple):
    heads: int
    heads_in_group: int
    queries: int
    keys: int
    features: int
    value_features: int
    scale: float
    blank: int
    query: Strides
    key: Strides
    value: Strides
    result: Strides
    masks: int
    first_mask: Mask = Mask()
    second_mask: Mask = Mask()
    third_mask: Mask = Mask()


class Recurring(NamedTuple):
    steps: int
    directions: int
    batch: int
    width: int
    gates: int
    is_reversed: int
    variant: int
    hidden_stride: int
    cell_stride: int
    length_stride: int
    """Each of these three is 0 where one number stands for all."""
    block_sequences: int


_RECORDS = (
    Packing,
    Transposing,
    Product,
    Convolving,
    FramedAxis,
    Framing,
    SlidingAxis,
    Spreading,
    Sliding,
    Strides,
    Mask,
    Attending,
    Recurring,
)
_C_TYPES = {int: "Size", float: "double"}


@dataclass(frozen=True)
class Routine:
    """One call of a function of the library."""

    function: str
    sizes: Any
    """The record that the function takes."""
    tasks: int
    summary: str
    flops: int = 0
    row_length: int = 0
    """Of its result, taken as a matrix, if it can hand blocks of that to an epilogue."""
    result_floats: int = 0
    """If its result is no value of the graph, but only another routine's operand."""
    packing: "Routine | None" = None
    """What makes its second operand, if it cannot read the graph's own value."""

    @property
    def packed_sizes(self) -> bytes:
        return b"".join(_packed(self.sizes))


def _packed(record: Any) -> Iterator[bytes]:
    for value, type_ in zip(record, type(record).__annotations__.values(), strict=True):
        yield from [struct.pack("d" if type_ is float else "q", value)] if type_ in _C_TYPES else _packed(value)


def _struct(record: Any) -> str:
    fields = (f"{_C_TYPES.get(type_) or type_.__name__} {name};" for name, type_ in record.__annotations__.items())
    return f"typedef struct {{ {' '.join(fields)} }} {record.__name__};\n"


@cache
def library_source() -> str:
    constants = {
        "PANEL": PANEL,
        "STRIP": STRIP,
        "MOST_BLOCK_ROWS": MOST_BLOCK_ROWS,
        "MOST_BLOCK_FILTERS": MOST_BLOCK_FILTERS,
        "MOST_BLOCK_DEPTH": MOST_BLOCK_DEPTH,
        "MOST_FRAMED_TAPS": MOST_FRAMED_TAPS,
        "MOST_FEATURES": MOST_FEATURES,
        "MOST_SEQUENCES": MOST_SEQUENCES,
        "MOST_RECALLED": MOST_RECALLED,
        "PATCH_FLOATS": PATCH_FLOATS,
        "PATCH_SLACK": (MOST_WINDOW_STRIDE + 2) * STRIP,
    }
    limits = f"enum {{ {', '.join(f'{name} = {value}' for name, value in constants.items())} }};\n"
    code = "\n".join((files(__package__) / name).read_text(encoding="utf-8") for name in _FILES)
    return C.prelude(code) + _MACROS + limits + "".join(map(_struct, _RECORDS)) + code
