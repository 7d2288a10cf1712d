"""More than 2^31 elements. Memory that is never touched costs nothing, so only the far end is really there."""

import ctypes
import mmap

import numpy as np
import pytest

from gkviewer.backends.registry import open_device
from gkviewer.runtime.lowering import lower
from tests.emulation.compiler import entry_points, runtime
from tests.support import trace_of

ROWS, COLUMNS = 2**16 + 64, 2**16 + 64
LAST = 64


def run_the_end(launch, arrays, on):
    """The last thousandth of the work."""
    addresses = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    if on == "emulated":
        (entry,), blocks = entry_points([launch.cuda.text]), launch.grid[0]
        assert runtime().run_grid(entry, addresses, *launch.grid, launch.threads, blocks - blocks // 1000) is None
    else:
        function = open_device("cpu").compiler.addresses([launch.c], 1, print)[launch.c]
        kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong)(function)
        kernel(addresses, launch.tasks - launch.tasks // 1000, launch.tasks)


@pytest.mark.parametrize("on", ["emulated", "cpu"])
@pytest.mark.parametrize(
    ("call", "shape", "oracle"),
    [
        ("Add(x, Slice(x, starts=[-1], ends=[99999]))", (ROWS, COLUMNS), lambda corner: corner + corner[-1]),
        ("Transpose(x, perm=[1, 0])", (COLUMNS, ROWS), np.transpose),
        ("ReduceMax(x, axes=[1], keepdims=True)", (ROWS, 1), lambda corner: corner.max(1, keepdims=True)),
    ],
)
def test_the_far_end_is_right(call, shape, oracle, on):
    text = f"x: u8[{ROWS}, {COLUMNS}] = Input()\nOutput({call})"
    (launch,) = lower(trace_of(text).graph_at()).launches
    x, y = (
        np.frombuffer(mmap.mmap(-1, np.prod(dims), mmap.MAP_PRIVATE), np.uint8).reshape(dims)
        for dims in ((ROWS, COLUMNS), shape)
    )
    x[-LAST:, -LAST:] = corner = np.random.default_rng(0).integers(1, 100, (LAST, LAST))
    run_the_end(launch, [x, y], on)
    np.testing.assert_array_equal(y[-32:, -LAST:], oracle(corner)[-32:])
