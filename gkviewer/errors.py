"""The errors that reach users."""


class GkError(Exception):
    """A problem with the user's input or machine. Its message stands alone, with no traceback."""


class IllTyped(GkError):
    """An operator was given inputs or attributes that it cannot take."""


class NeedsSizes(IllTyped):
    """This can be done only once a symbolic or unknown dimension has a size."""


class NotAGraph(GkError):
    """A file has a graph format's extension but is something else, so that a folder of graphs can skip it."""
