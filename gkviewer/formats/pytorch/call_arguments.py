"""Turning the arguments that a module is called with into the inputs of its exported graph.

Exporting flattens dicts and lists, and fixes each argument that is neither a tensor nor a dynamic size.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from gkviewer.formats.pytorch.objects import as_array, is_tensor
from gkviewer.support.errors import GkError

_NOTE = re.compile(r"fixed argument (\d+) \((.*)\)")


def fixed_argument_note(position: int, name: str, value: object) -> dict[str, str]:
    """How a graph's metadata records one. `position` counts all of the user's arguments, flattened."""
    return {f"fixed argument {position} ({name})": repr(value)}


def holds_tensors(given: object) -> bool:
    if "torch" in sys.modules and isinstance(given, Mapping | tuple | list):
        return any(map(holds_tensors, given.values() if isinstance(given, Mapping) else given))
    return is_tensor(given)


def inputs_from_call(given: Any, metadata: Mapping[str, str]) -> dict[str, Any]:
    """By name for keyword arguments, and else by position. A fixed argument is checked, and left out."""
    notes = [(found, value) for key, value in metadata.items() if (found := _NOTE.fullmatch(key))]
    if isinstance(given, Mapping):
        fixed = {found[2]: (found[2], value) for found, value in notes}
        return _without_fixed(dict(_keyword_leaves(given)), fixed)
    fixed = {found[1]: (found[2], value) for found, value in notes}
    leaves = {str(position): leaf for position, (_, leaf) in enumerate(_leaves("", given))}
    # A caller may also give just the tensors.
    inputs = _without_fixed(leaves, {} if all(map(is_tensor, leaves.values())) else fixed)
    return {str(position): array for position, array in enumerate(inputs.values())}


def _without_fixed(leaves: Mapping[str, Any], fixed: Mapping[str, tuple[str, str]]) -> dict[str, Any]:
    """`fixed` has the name and the exported value for some of the leaves' keys."""
    for key, (name, value) in fixed.items():
        if key in leaves and repr(leaves[key]) != value:
            shown = "a tensor" if is_tensor(leaves[key]) else repr(leaves[key])
            raise GkError(f"exporting fixed {name} at {value}, so it cannot be {shown}; export it again with that")
    return {key: as_array(leaf) for key, leaf in leaves.items() if key not in fixed and leaf is not None}


def _keyword_leaves(keywords: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list that holds only numbers is one array."""
    for name, value in keywords.items():
        yield from _leaves(name, value) if holds_tensors(value) else [(name, value)]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each with the name that PyTorch gives its input, as `batch_ids_0` for `batch["ids"][0]`."""
    if not isinstance(value, Mapping | tuple | list):
        yield name, value
        return
    keys = value if isinstance(value, Mapping) else getattr(value, "_fields", range(len(value)))
    for key, item in zip(keys, value.values() if isinstance(value, Mapping) else value, strict=True):
        yield from _leaves(f"{name}_{re.sub('[^a-z0-9]', '_', str(key).lower())}", item)
