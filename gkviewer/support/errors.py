"""The errors that reach users."""

from pathlib import Path


class GkError(Exception):
    """A problem with the user's input or machine. Its message stands alone, with no traceback."""

    graph_path: Path | None = None
    """The file of the graph that failed, where the message does not name it yet."""


class IllTyped(GkError):
    """An operator was given inputs or attributes that it cannot take."""


class NeedsSizes(IllTyped):
    """This can be done only once a symbolic or unknown dimension has a size."""


class IndexOutOfRange(GkError):
    """A run met an index that is outside its axis."""


class UnreadableFile(GkError):
    """A graph file could not be read. `cause` is the message without the file's name."""

    def __init__(self, file: Path | str, cause: str) -> None:
        super().__init__(file, cause)
        self.file = file
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class NotAGraph(GkError):
    """A file has a graph format's extension but is something else, so that a folder of graphs can skip it."""
