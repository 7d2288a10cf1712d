"""From the name of a host to the machine that runs things there."""

from collections.abc import Iterator
from contextlib import contextmanager

from gkviewer.remote.machine import Machine


@contextmanager
def machine_at(host: str | None) -> Iterator[Machine]:
    """This machine if no host is named. A host is connected to at once, and serves one request."""
    if not host:
        yield Machine()
        return
    from gkviewer.remote.client import RemoteMachine
    from gkviewer.remote.connection import connected

    with connected(host) as connection:
        yield RemoteMachine(connection)
