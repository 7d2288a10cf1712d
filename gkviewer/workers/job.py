"""What a job is: a request as plain data, with the code that answers it in a worker process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

if TYPE_CHECKING:
    from gkviewer.trace.trace import Trace

Result = TypeVar("Result")
Report: TypeAlias = Callable[[Any], None]
"""Sends progress, or a part of the answer, back to the window while the job goes on."""


class Job(ABC, Generic[Result]):
    """A request to a worker process, with the code that answers it.

    It is pickled, so a subclass is a dataclass. `run` imports what it needs, so that the window does not have to.
    """

    @abstractmethod
    def run(self, report: Report) -> Result:
        """Is called in the worker. A GkError that it raises reaches the user as its message."""


@dataclass(frozen=True)
class TraceJob(Job[Result]):
    """A job about a trace, which must not change afterwards. A worker that has it already is not sent it again."""

    trace: Trace
