"""Kernels for the two primitives whose steps depend on each other: a running total and a scatter."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from gkviewer.ir.types import DType, TensorType
from gkviewer.kernels.c_syntax import STORED_AS, expression, held_as, loaded, stored
from gkviewer.kernels.cuda import Source
from gkviewer.kernels.cuda_support import with_support
from gkviewer.kernels.schedule import BLOCK_THREADS
from gkviewer.ops.indexing import COMBINERS


class SerialKernel(NamedTuple):
    source: Source
    threads: int
    summary: str


def _kernel(name: str, parameters: list[str], threads: int, summary: str, body: list[str]) -> SerialKernel:
    lines = [
        f"// {summary}",
        f'extern "C" __global__ void __launch_bounds__({BLOCK_THREADS}) {name}(',
        "    " + ",\n    ".join(parameters) + ") {",
        f"  const long long i = blockIdx.x * {BLOCK_THREADS}ll + threadIdx.x;",
        f"  if (i >= {threads}) return;",
        *(f"  {line}" for line in body),
        "}",
    ]
    return SerialKernel(Source(name, with_support("\n".join(lines))), threads, summary)


def _pointer(dtype: DType, name: str) -> str:
    return f"{'' if name.endswith('out') else 'const '}{STORED_AS[dtype]}* __restrict__ {name}"


def running_total(x: TensorType, attrs: Mapping[str, Any]) -> SerialKernel:
    """Arguments: x, the result."""
    axis, dtype = attrs["axis"] % x.rank, x.dtype
    length, stride = x.dims[axis], math.prod(x.dims[axis + 1 :])
    add, write = f"  total += {loaded('in[at]', dtype)};", f"  out[at] = {stored('total', dtype)};"
    body = [
        f"{held_as(dtype)} total = 0;",
        f"for (long long step = 0; step < {length}; ++step) {{",
        f"  const long long along = {f'{length - 1} - step' if attrs['reverse'] else 'step'};",
        f"  const long long at = (i / {stride} * {length} + along) * {stride} + i % {stride};",
        *([write, add] if attrs["exclusive"] else [add, write]),
        "}",
    ]
    summary = f"running total, one thread for each row of {length:,}"
    return _kernel("kernel_cumsum", [_pointer(dtype, "in"), _pointer(dtype, "out")], x.size // length, summary, body)


def scatter(table: TensorType, rows: TensorType, reduction: str) -> SerialKernel:
    """Arguments: the rows, the updates, and a copy of the table to update."""
    (height, width), dtype = table.dims, table.dtype
    parameters = [_pointer(rows.dtype, "rows"), _pointer(dtype, "updates"), _pointer(dtype, "inout")]
    if reduction == "none":  # ONNX forbids naming a row twice here, so no two threads meet
        body = [f"inout[bounded(rows[i / {width}], {height}) * {width} + i % {width}] = updates[i];"]
        return _kernel("kernel_scatter", parameters, rows.size * width, "scatter, one thread for each update", body)
    body = [
        f"for (long long update = 0; update < {rows.size}; ++update) {{",
        f"  const long long at = bounded(rows[update], {height}) * {width} + i;",
        f"  const {held_as(dtype)} a = {loaded('inout[at]', dtype)};",
        f"  const {held_as(dtype)} b = {loaded(f'updates[update * {width} + i]', dtype)};",
        f"  inout[at] = {stored(expression(COMBINERS[reduction], dtype, [('a', dtype), ('b', dtype)]), dtype)};",
        "}",
    ]
    return _kernel(
        f"kernel_scatter_{reduction}", parameters, width, "scatter in order, one thread for each column", body
    )
