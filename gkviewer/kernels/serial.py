"""Kernels for the two primitives whose steps depend on each other: a running total and a scatter."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gkviewer.ir.types import DType, TensorType
from gkviewer.kernels.c import c_head
from gkviewer.kernels.c_dialect import C
from gkviewer.kernels.c_syntax import Dialect, held_as
from gkviewer.kernels.schedule import BLOCK_THREADS
from gkviewer.kernels.source import Line, Source
from gkviewer.ops.indexing import COMBINERS


class SerialKernel(NamedTuple):
    name: str
    buffers: dict[str, DType]
    tasks: int
    """Independent ones, numbered by `i`. On a GPU each has a thread."""
    steps: int
    """Of each task, one after the other."""
    summary: str
    body: Callable[[Dialect], list[str]]

    def source(self, dialect: Dialect, node: int) -> Source:
        types = {
            name: f"{'' if name.endswith('out') else 'const '}{dialect.stored_as(dtype)}*"
            for name, dtype in self.buffers.items()
        }
        if dialect is C:
            head = [
                f"{c_head(self.name)} {{",
                *(f"  {types[name]} restrict {name} = buffers[{n}];" for n, name in enumerate(types)),
                "  for (long long i = first_task; i < end_task; ++i) {",
            ]
        else:
            head = [
                f'extern "C" __global__ void __launch_bounds__({BLOCK_THREADS}) {self.name}(',
                f"    {', '.join(f'{type_} __restrict__ {name}' for name, type_ in types.items())}) {{",
                f"  const long long i = blockIdx.x * {BLOCK_THREADS}ll + threadIdx.x;",
                f"  if (i < {self.tasks}) {{",
            ]
        body = (Line(f"    {text}", (node,)) for text in self.body(dialect))
        return Source.of(self.name, [*map(Line, [f"// {self.summary}", *head]), *body, Line("  }"), Line("}")], dialect)


def running_total(x: TensorType, attrs: Mapping[str, Any]) -> SerialKernel:
    """Arguments: x, the result."""
    axis, dtype = attrs["axis"] % x.rank, x.dtype
    length, stride = x.dims[axis], math.prod(x.dims[axis + 1 :])

    def body(dialect: Dialect) -> list[str]:
        add, write = f"  total += {dialect.loaded('in[at]', dtype)};", f"  out[at] = {dialect.stored('total', dtype)};"
        return [
            f"{held_as(dtype)} total = 0;",
            f"for (long long step = 0; step < {length}; ++step) {{",
            f"  const long long along = {f'{length - 1} - step' if attrs['reverse'] else 'step'};",
            f"  const long long at = (i / {stride} * {length} + along) * {stride} + i % {stride};",
            *([write, add] if attrs["exclusive"] else [add, write]),
            "}",
        ]

    summary = f"running total, each row of {length:,} in order"
    return SerialKernel("kernel_cumsum", {"in": dtype, "out": dtype}, x.size // length, length, summary, body)


def scatter(table: TensorType, rows: TensorType, reduction: str) -> SerialKernel:
    """Arguments: the rows, the updates, and a copy of the table to update."""
    (height, width), dtype = table.dims, table.dtype
    buffers = {"rows": rows.dtype, "updates": dtype, "inout": dtype}
    if reduction == "none":  # ONNX forbids naming a row twice here, so no two threads meet
        copy = f"inout[bounded_i64(rows[i / {width}], {height}) * {width} + i % {width}] = updates[i];"
        return SerialKernel(
            "kernel_scatter", buffers, rows.size * width, 1, "scatter, each update apart", lambda _: [copy]
        )

    def body(dialect: Dialect) -> list[str]:
        combined = dialect.expression(COMBINERS[reduction], dtype, [("a", dtype), ("b", dtype)])
        return [
            f"for (long long update = 0; update < {rows.size}; ++update) {{",
            f"  const long long at = bounded_i64(rows[update], {height}) * {width} + i;",
            f"  const {held_as(dtype)} a = {dialect.loaded('inout[at]', dtype)};",
            f"  const {held_as(dtype)} b = {dialect.loaded(f'updates[update * {width} + i]', dtype)};",
            f"  inout[at] = {dialect.stored(combined, dtype)};",
            "}",
        ]

    return SerialKernel(f"kernel_scatter_{reduction}", buffers, width, rows.size, "scatter, each column in order", body)
