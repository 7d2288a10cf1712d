"""Keeping Python's cycle collector away from large graphs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 20_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns the cycle collector off. Graphs have no cycles, and rescanning them costs a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def kept_from_collector() -> Iterator[None]:
    """Hides the objects that the block makes from the collector for good, if they are many.

    One scan of them all would freeze the window.
    """
    with collector_paused():
        yield
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.freeze()
