"""Shorter forms of a name that has too little room. They leave out whole folders or words, and so can still be read."""

from collections.abc import Iterator


def shorter_forms(name: str) -> Iterator[str]:
    """The name itself, and then ever shorter ones. A path loses its middle first, and a phrase its end."""
    yield name
    folders = name.strip("/").split("/")
    for start in range(2, len(folders)):
        yield "/".join([folders[0], "…", *folders[start:]])
    if len(folders) > 1:
        yield f"…/{folders[-1]}"
        return
    words = name.split(" ")
    for end in range(len(words) - 1, 0, -1):
        yield " ".join([*words[:end], "…"])
