"""Shorter forms of a name that has too little room. They leave out whole folders or words, and so can still be read."""

from collections.abc import Iterator


def shorter_forms(name: str) -> Iterator[str]:
    """The name itself, and then ever shorter ones. A phrase loses its last words, but keeps a path that ends it."""
    yield name
    *words, last = name.split(" ")
    if words and "/" not in last:
        yield from (" ".join([*words[:end], "…"]) for end in range(len(words), 0, -1))
        return
    yield from (" ".join([*words[:end], "…", last]) for end in reversed(range(len(words))))
    yield from _shorter_paths(last)


def _shorter_paths(path: str) -> Iterator[str]:
    """The first folder goes last, since it is often what tells layers apart."""
    first, *rest = path.strip("/").split("/")
    for start in range(1, len(rest)):
        yield "/".join([first, "…", *rest[start:]])
    if rest:
        yield f"…/{rest[-1]}"
