"""The types of the values that loops carry, which may change from turn to turn."""

from collections.abc import Sequence

from gkviewer.ir.types import UNKNOWN, Type, common_type, with_dims

_HOPEFUL_READINGS = 4


class CarriedTypes:
    """A body is read as if it kept its values' types. If one does not, the file is read again with wider types."""

    def __init__(self) -> None:
        self._wider: dict[int, list[Type]] = {}
        self._loops = self._readings = 0
        self._settled = False

    def needs_reading(self) -> bool:
        """Asked before each reading of the file."""
        needed = not self._settled
        self._settled = True
        self._loops, self._readings = 0, self._readings + 1
        return needed

    def assume(self, first: Sequence[Type]) -> tuple[int, list[Type]]:
        """The next loop's number and its types, from those of its first turn."""
        self._loops += 1
        if self._readings > _HOPEFUL_READINGS:
            return self._loops, [UNKNOWN] * len(first)
        return self._loops, list(map(common_type, first, self._wider.get(self._loops, first)))

    def check(self, loop: int, assumed: list[Type], results: Sequence[Type]) -> None:
        # A result of unknown type is taken to keep its dtype and rank, and a run checks that it does.
        wider = [
            with_dims(type_, lambda dim: None) if result == UNKNOWN else common_type(type_, result)
            for type_, result in zip(assumed, results, strict=False)
        ]
        if wider != assumed:
            self._wider[loop] = wider
            self._settled = False
