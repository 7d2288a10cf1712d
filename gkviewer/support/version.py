"""Which gkviewer this is, and when, for what it writes down."""

from datetime import UTC, datetime
from functools import cache


@cache
def this_version() -> str:
    from importlib import metadata  # slow, and seldom needed

    try:
        return metadata.version("gkviewer")
    except metadata.PackageNotFoundError:
        return "unknown"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
