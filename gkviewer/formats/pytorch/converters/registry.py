"""The table of converters, and finding the one for an overload.

A converter is a function whose parameters are named as the operator's schema names its arguments, but that `self` and
`input` are `x`. A parameter named `call` gets the `Call`. One converter serves all overloads, and also the in-place,
`out=` and `_foreach_` forms, so a parameter has a default only if some overload lacks that argument.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

from gkviewer.formats.pytorch.context import Call
from gkviewer.ops.operator import Expr

Results: TypeAlias = Expr | Sequence[Expr | None]
_COMPLEX = "complex "
_Function = TypeVar("_Function", bound=Callable[..., Results])


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Results]
    casts: bool = False
    """Whether float operands are first converted to the result's dtype, which is what autocast does."""
    lifts_scalars: bool = False
    """Whether it needs an axis, and so is given a tensor of rank 0 as a vector of one element."""
    reads_storage: bool = False
    """Whether its `x` is all of the storage that its first argument is a view of."""
    writes_itself: bool = False
    """Whether it has no results, and gives the new values of all that it updates in `Call.writes`."""
    always_gets_call: bool = False
    """Whether it is given `call` though its signature, which is another converter's, may not name that."""
    ignores: Sequence[str] = ()
    """Arguments that do not affect the values."""

    @cached_property
    def _all_parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @cached_property
    def parameters(self) -> list[str]:
        return [name for name in self._all_parameters if name != "call"]

    def __call__(self, call: Call, parameters: Mapping[str, Any]) -> Results:
        gets_call = self.always_gets_call or "call" in self._all_parameters
        return self.function(**parameters, **({"call": call} if gets_call else {}))


CONVERTERS: dict[str, Converter] = {}
"""By operator, as `add`, or by overload, as `max.dim`. Those outside ATen have their namespace, as `_operator.add`."""


def converter(*names: str, **traits: Any) -> Callable[[_Function], _Function]:
    """Registers a function for these operators or overloads. `traits` are fields of Converter."""

    def register(function: _Function) -> _Function:
        for name in names:
            assert name not in CONVERTERS, name
            CONVERTERS[name] = Converter(function, **traits)
        return function

    return register


def complex_converter(*names: str, **traits: Any) -> Callable[[_Function], _Function]:
    """As `converter`, for the calls that take or give complex tensors."""
    return converter(*(f"{_COMPLEX}{name}" for name in names), **traits)


def packet_of(target: str) -> str:
    """An operator's name without its namespace and overload: `add_` for `aten.add_.Tensor`."""
    return target.partition(".")[2].partition(".")[0]


@cache
def converter_for(target: str, is_complex: bool = False) -> Converter | None:
    """`is_complex` says whether the call takes or gives a complex tensor."""
    if not target.startswith("aten."):
        return CONVERTERS.get(target) if "." in target and not is_complex else None
    if is_complex and "_foreach_" in target:
        return None
    packet = packet_of(target)
    functional = packet.replace("__i", "__", 1) if packet.endswith("__") else packet.removesuffix("_")
    plain = functional.removeprefix("_foreach_")
    overload = target.rpartition(".")[2]
    prefix = _COMPLEX if is_complex else ""
    candidates = (prefix + each for name in (packet, functional, plain) for each in (f"{name}.{overload}", name))
    return next((CONVERTERS[name] for name in candidates if name in CONVERTERS), None)


def any_converter_for(target: str) -> Converter | None:
    """The one for real tensors, or else that for complex ones."""
    return converter_for(target) or converter_for(target, is_complex=True)
