"""Which build of gkviewer this is. Both ends must run the same, or a result would be of other kernels."""

import hashlib
from functools import cache
from pathlib import Path

from gkviewer.support.version import this_version

PACKAGE = Path(__file__).parents[1]
_SOURCE_SUFFIXES = (".py", ".c", ".txt")


def source_files() -> dict[str, Path]:
    """By their place in the package. Only an installed package has the resources inside it, so those do not count."""
    found = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("[!.]*")}
    names = (name for name in sorted(found) if name.endswith(_SOURCE_SUFFIXES) and not name.startswith("resources/"))
    return {name: found[name] for name in names}


@cache
def this_build() -> str:
    """The version and a digest of the source, as in 0.1.0+3fa94c1e, since the commits of one version differ."""
    digest = hashlib.sha256()
    for name, file in source_files().items():
        digest.update(name.encode())
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return f"{this_version()}+{digest.hexdigest()[:8]}"
