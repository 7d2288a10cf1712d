"""Ordering the work of a reducing kernel into passes along each row."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from gkviewer.codegen.plan import COLUMN, LoopPlan, Store
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Kind


class Sweep(NamedTuple):
    """One pass along a row."""

    reductions: list[int]
    stores: list[Store]


class Phases:
    """Groups the instructions of a plan by how many reductions must finish before them.

    In a softmax, phase 0 has the input, phase 1 what needs the row's maximum, and phase 2 what needs its sum. A *wide*
    value differs from column to column, and a *narrow* one is the same for a whole row.
    """

    def __init__(self, plan: LoopPlan) -> None:
        self._plan = plan
        self.of: list[int] = []
        """The phase of each instruction."""
        self.wide: list[bool] = []
        """Whether the value differs from column to column."""
        self.reductions: list[int] = []
        live = set(plan.needed)
        for number, instruction in enumerate(plan.instructions):
            reduces = instruction.op in OPERATORS and OPERATORS[instruction.op].kind is Kind.REDUCE
            latest_operand = max((self.of[arg] for arg in instruction.args), default=0)
            self.of.append(latest_operand + 1 if reduces else latest_operand)
            varies = COLUMN in instruction.offset.variables or any(self.wide[arg] for arg in instruction.args)
            self.wide.append(varies and not reduces)
            if reduces and number in live:
                self.reductions.append(number)
        self.wide_stores = [store for store in plan.stores if COLUMN in store.offset.variables]
        self.narrow_stores = [store for store in plan.stores if COLUMN not in store.offset.variables]
        self.count = max((self.of[number] for number in live), default=0) + 1
        self.sweeps = self._sweeps()
        self.revisits_rows = len(self.sweeps) > 1

    def _sweeps(self) -> list[Sweep]:
        ends = [*(self.of[n] for n in self.reductions), *(self.of[store.value] + 1 for store in self.wide_stores)]
        sweeps = [Sweep([], []) for _ in range(max(ends, default=0))]
        for number in self.reductions:
            sweeps[self.of[number] - 1].reductions.append(number)
        for store in self.wide_stores:
            # An update in place waits for the last sweep, since earlier ones may read the old values again.
            in_place = self._plan.buffers[store.buffer].reads is not None
            sweeps[-1 if in_place else self.of[store.value]].stores.append(store)
        return sweeps

    def per_row(self, phase: int) -> list[int]:
        """What a phase computes once for each row, from the reductions before it."""
        return [n for n in self._plan.needed if self.of[n] == phase and not self.wide[n] and n not in self.reductions]

    def computed_in(self, sweep: int, held: Set[int] = frozenset()) -> list[int]:
        """What a sweep computes for each column, if the values in `held` were kept from earlier ones."""
        return self._plan.needed_for(self._wanted(self.sweeps[sweep : sweep + 1]), self._narrow | held)

    def worth_holding(self, sweep: int, held: Set[int]) -> list[int]:
        """Those of a sweep's values that later ones would have to compute again."""
        computed = self.computed_in(sweep, held)
        wanted = self._wanted(self.sweeps[sweep + 1 :])
        later = self._plan.needed_for(wanted, self._narrow | held | set(computed))
        reused = {*wanted, *(arg for number in later for arg in self._plan.instructions[number].args)}
        return [number for number in computed if number in reused]

    @property
    def _narrow(self) -> set[int]:
        return {number for number in self._plan.needed if not self.wide[number]}

    def _wanted(self, sweeps: Iterable[Sweep]) -> list[int]:
        """The values that these sweeps reduce or store."""
        wanted = []
        for reductions, stores in sweeps:
            wanted += [self._plan.instructions[number].args[0] for number in reductions]
            wanted += [store.value for store in stores]
        return wanted
