"""The limit on the host memory that a run may take."""

import os

from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size

DEFAULT_LIMIT_GB = 16


def require_memory(nbytes: int, what: str) -> None:
    setting = os.environ.get("GKVIEWER_MEMORY_GB", str(DEFAULT_LIMIT_GB))
    if not setting.isdecimal():
        raise GkError(f"GKVIEWER_MEMORY_GB must be a whole number, not {setting!r}")
    if nbytes > int(setting) * 10**9:
        raise GkError(f"{what} need {byte_size(nbytes)}, and the limit is {setting} GB; GKVIEWER_MEMORY_GB raises it")
