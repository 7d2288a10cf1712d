"""Naming a graph's file in the errors that it causes."""

from collections.abc import Iterator
from contextlib import contextmanager

from gkviewer.ir.graph import Graph
from gkviewer.rewrite.match_result import LocatedError
from gkviewer.support.errors import GkError


@contextmanager
def error_context(graph: Graph) -> Iterator[None]:
    """Makes a failure of the block name the graph's file, or that of the other graph which failed in it."""
    try:
        yield
    except MemoryError:
        raise GkError(f"{graph.path or 'the graph'}: this machine has too little memory to run it") from None
    except LocatedError:
        raise
    except GkError as error:
        raise GkError(f"{error.graph_path or graph.path or 'the graph'}: {error}") from error
