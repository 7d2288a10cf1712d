"""Which optimiser runs, and which of its passes, from what the user gave to a command or to Python."""

from collections.abc import Sequence
from dataclasses import replace

from gkviewer.optimizers.registry import OUR_OWN, optimizer_named
from gkviewer.passes.former_guards import guards_meant_by
from gkviewer.passes.pipeline import choose_passes
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options


def with_passes(
    options: Options, optimizer: str, only: Sequence[str] | None, added: Sequence[str], removed: Sequence[str]
) -> Options:
    """The names of an outside optimiser's passes are checked later, once it has run."""
    if optimizer in ("", OUR_OWN):
        return replace(options, passes=choose_passes(only, added, removed), unguard=guards_meant_by(options.unguard))
    package = optimizer_named(optimizer).package
    if options.fast_math or options.unguard or options.rules:
        raise GkError(f"rules, guards and fast math belong to gkviewer's own passes, and do not apply to {package}")
    if added and only is None:
        raise GkError(f"all of {package}'s usual passes are on already; to choose others, list them with --passes")
    passes = None if only is None else (*only, *added)
    return replace(options, optimizer=optimizer, passes=passes, skipped=frozenset(removed))
