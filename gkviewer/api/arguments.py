"""Checking what a Python caller gave, so that a wrong argument is a GkError that names it."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from os import PathLike, fsdecode
from pathlib import Path
from typing import Any, NamedTuple

from gkviewer.rewrite.rules import Rule, checked_rules
from gkviewer.runtime.config import RunConfig, Tolerance
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options
from gkviewer.workspace.choosing import with_passes


def wrong(argument: str, wanted: str, given: object) -> GkError:
    shown = repr(given) if given is None or isinstance(given, str | Real) else kind_of(given)
    return GkError(f"{argument} takes {wanted}, not {shown}")


def kind_of(given: object) -> str:
    """Its type, as in "a list" or "an int"."""
    name = type(given).__name__
    return f"an {name}" if name[0].lower() in "aeiou" else f"a {name}"


def is_path(given: object) -> bool:
    return isinstance(given, str | PathLike)


def is_onnx_model(given: object) -> bool:
    """Told by its descriptor, since the onnx package is slow to import."""
    return getattr(getattr(given, "DESCRIPTOR", None), "full_name", None) == "onnx.ModelProto"


def as_path(argument: str, given: Any) -> Path:
    if not is_path(given):
        raise wrong(argument, "a path", given)
    if "\0" in fsdecode(given):
        raise GkError(f"{fsdecode(given)}: there is no such file, and none can have a NUL in its name")
    return Path(fsdecode(given))


def as_names(argument: str, given: Any) -> list[str]:
    """From one name, or several."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, Iterable):
        raise wrong(argument, "names", given)
    names = list(given)
    for name in names:
        if not isinstance(name, str):
            raise wrong(argument, "names", name)
    return names


def as_count(argument: str, given: object, least: int) -> int:
    if not isinstance(given, Integral) or int(given) < least:
        raise wrong(argument, f"a whole number of at least {least}", given)
    return int(given)


def as_step(argument: str, given: object) -> int | str:
    if isinstance(given, Integral):
        return int(given)
    if not isinstance(given, str):
        raise wrong(argument, "a step's number, a pass's name or \"last\"", given)
    return given


def as_span(before: object, after: object) -> tuple[int | str | None, int | str | None]:
    return (None if before is None else as_step("before", before), None if after is None else as_step("after", after))


def as_host(given: object) -> str | None:
    if not isinstance(given, str | None):
        raise wrong("host", "a host's name", given)
    return given


def as_config(device: object, inputs: Any, seed: object = 0, rtol: object = None, atol: object = None) -> RunConfig:
    if not isinstance(device, str):
        raise wrong("device", "a device's name", device)
    tolerance = Tolerance.of(_as_tolerance("rtol", rtol), _as_tolerance("atol", atol))
    return RunConfig(device, _as_inputs(inputs), as_count("seed", seed, 0), tolerance)


def _as_inputs(given: Any) -> Mapping[str, Any] | Path | None:
    if given is None:
        return None
    if is_path(given):
        return as_path("inputs", given)
    if not isinstance(given, Mapping):
        raise wrong("inputs", "a mapping from names to arrays, or the path of an .npz or .npy", given)
    as_names("the keys of inputs", given.keys())
    return dict(given)


def _as_tolerance(argument: str, given: object) -> float | None:
    if given is None:
        return None
    if not isinstance(given, Real) or math.isnan(given) or given < 0:
        raise wrong(argument, "a number that is not negative", given)
    return float(given)


def as_sizes(dims: object, ranks: object, replicated: object) -> Options:
    """The options that fix a graph's sizes and ranks."""
    if dims is not None and not isinstance(dims, Mapping):
        raise wrong("dims", "a mapping from names to sizes", dims)
    sizes = dict(dims or {})
    return Options(
        dims={name: as_count(f"dims[{name!r}]", sizes[name], 0) for name in as_names("the keys of dims", sizes)},
        ranks=None if ranks is None else as_count("ranks", ranks, 1),
        replicated=frozenset(as_names("replicated", replicated)),
    )


def with_chosen_passes(options: Options, optimizer: object, only: object, added: object, removed: object) -> Options:
    if not isinstance(optimizer, str | None):
        raise wrong("optimizer", "an optimiser's name", optimizer)
    chosen = None if only is None else as_names("passes", only)
    return with_passes(options, optimizer or "", chosen, as_names("with_passes", added), as_names("without", removed))


class UserRules(NamedTuple):
    objects: list[Rule]
    files: tuple[Path, ...]


def as_rules(given: Any) -> UserRules:
    """From rules and files of rules, or from one of either."""
    several = list(given) if isinstance(given, Iterable) and not is_path(given) else [given]
    files = (as_path("rules", each) for each in several if is_path(each))
    objects = checked_rules([each for each in several if not is_path(each)])
    return UserRules(objects, tuple(dict.fromkeys(files)))
