"""Keeping Python's cycle collector away from large graphs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 20_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs have no cycles of references, and scanning their millions of objects again and again costs a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def kept_from_collector() -> Iterator[None]:
    """For good, if the block makes many objects, since one scan of them all would freeze a window."""
    with collector_paused():
        yield
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.freeze()
