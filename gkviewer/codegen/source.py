"""A kernel's text, and what writers of it share. Nothing of the user's file but numbers reaches that text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gkviewer.codegen.index import Index
from gkviewer.codegen.plan import Store, bounds_in
from gkviewer.codegen.schedule import LANE, Schedule
from gkviewer.codegen.syntax import Dialect, held_as
from gkviewer.ops import OPERATORS

_UNNAMED = ("Load", "Const", "Position", "Bound")

_BEYOND = {"Maximum": "<", "Minimum": ">"}


class SourceLine(NamedTuple):
    text: str
    nodes: tuple[int, ...] = ()
    """Those that it computes, fetches or stores."""


@dataclass(frozen=True)
class KernelSource:
    """Equal to any other with the same code, whichever nodes that is for."""

    name: str
    code: str
    dialect: Dialect
    nodes: Sequence[tuple[int, ...]] = field(default=(), compare=False)
    """For each line of `code`."""

    @staticmethod
    def of(name: str, lines: Sequence[SourceLine], dialect: Dialect) -> "KernelSource":
        return KernelSource(name, "".join(f"{line.text}\n" for line in lines), dialect, [line.nodes for line in lines])

    @cached_property
    def text(self) -> str:
        return self.dialect.prelude(self.code) + self.code

    @property
    def lines(self) -> list[SourceLine]:
        return list(map(SourceLine, self.code.splitlines(), self.nodes))

    @property
    def nodes_by_line(self) -> dict[int, tuple[int, ...]]:
        """By the lines of `text`, counted from 0."""
        first = self.text.count("\n") - len(self.nodes)
        return {number: nodes for number, nodes in enumerate(self.nodes, first) if nodes}


def _buffer_names(schedule: Schedule, written: Set[int]) -> dict[int, str]:
    """in0, in1, out0, inout0 and so on."""
    names = {}
    counts: Counter[str] = Counter()
    for buffer in schedule.buffers:
        if buffer not in written:
            role = "in"
        elif buffer in schedule.loaded:
            role = "inout"
        else:
            role = "out"
        names[buffer] = f"{role}{counts[role]}"
        counts[role] += 1
    return names


class SourceWriter:
    """The base of the C and CUDA writers. It names a plan's values and buffers, and writes its instructions."""

    def __init__(self, schedule: Schedule, dialect: Dialect, index_type: str) -> None:
        self.schedule = schedule
        self.plan = plan = schedule.plan
        self.dialect = dialect
        self.index_type = index_type
        self.lines: list[SourceLine] = []
        self.outer: dict[int, str] = {}
        """Values that are declared outside the code that computes them, as they are referred to."""
        self.per_lane: set[int] = set()
        """Those of them that are arrays with an element for each lane."""
        self.written = {store.buffer for store in plan.stores}
        self.buffers = _buffer_names(schedule, self.written)
        self._indent = ""

    @property
    def kernel_name(self) -> str:
        ops = [self.plan.instructions[number].op for number in self.plan.needed]
        return "_".join(["kernel", *list(dict.fromkeys(op.lower() for op in ops if op not in _UNNAMED))[:5]])

    def line(self, text: str, nodes: Iterable[int] = ()) -> None:
        self.lines.append(SourceLine(self._indent + text, tuple(nodes)))

    @contextmanager
    def block(self, head: str | None, pragma: str = "") -> Iterator[None]:
        """Puts what is written within it in braces after `head`. If that is None, there are no braces."""
        if head is None:
            yield
            return
        if pragma:
            self.line(f"#pragma {pragma}")
        self.line(f"{head} {{".lstrip())
        with self.indented():
            yield
        self.line("}")

    @contextmanager
    def indented(self) -> Iterator[None]:
        outer = self._indent
        self._indent += "  "
        yield
        self._indent = outer

    def pointer(self, buffer: int, template: str) -> None:
        """A line that declares a buffer, from a template with {type} and {name}."""
        facts = self.plan.buffers[buffer]
        type_ = f"{'' if buffer in self.written else 'const '}{self.dialect.stored_as(facts.dtype)}*"
        nodes = [id for id in (facts.writes, facts.reads and facts.reads.node) if id is not None]
        self.line(f"{template.format(type=type_, name=self.buffers[buffer])}  // {facts.dtype}[{facts.size}]", nodes)

    def nodes_of(self, number: int) -> list[int]:
        return self.plan.nodes.get(number, [])

    def nodes_stored(self, store: Store) -> list[int]:
        node = self.plan.buffers[store.buffer].writes
        return self.nodes_of(store.value) if node is None else [node]

    def _stays_narrow(self, number: int) -> bool:
        dtype = self.plan.instructions[number].dtype
        return dtype is not dtype.widened and self.plan.only_moves

    def _type_of(self, number: int) -> str:
        dtype = self.plan.instructions[number].dtype
        return self.dialect.stored_as(dtype) if self._stays_narrow(number) else held_as(dtype)

    def loaded(self, number: int, element: str) -> str:
        if self._stays_narrow(number):
            return element
        return self.dialect.loaded(element, self.plan.instructions[number].dtype)

    def variable(self, number: int) -> str:
        op = self.plan.instructions[number].op
        return f"{'x' if op == 'Load' else op.removeprefix('Reduce').lower()}_{number}"

    def name(self, number: int) -> str:
        instruction = self.plan.instructions[number]
        if instruction.op == "Const":
            literal = self.dialect.literal(instruction.value, instruction.dtype)
            return self.dialect.stored(literal, instruction.dtype) if self._stays_narrow(number) else literal
        return self.outer.get(number) or self.variable(number)

    def declare(self, numbers: Iterable[int], extents: Mapping[str, int], type_: str = "") -> None:
        """Declares values as arrays, ahead of the code that computes them. `extents` has each subscript's size."""
        extents = {subscript: size for subscript, size in extents.items() if size > 1}
        for number in numbers:
            sizes = "".join(f"[{size}]" for size in extents.values())
            self.line(f"{type_ or self._type_of(number)} {self.variable(number)}{sizes};", self.nodes_of(number))
            self.outer[number] = self.variable(number) + "".join(f"[{subscript}]" for subscript in extents)
            if LANE in extents:
                self.per_lane.add(number)

    def define(self, number: int, value: str) -> None:
        declaration = "" if number in self.outer else f"const {self._type_of(number)} "
        self.line(f"{declaration}{self.name(number)} = {value};", self.nodes_of(number))

    def start(self, reduction: int) -> None:
        instruction = self.plan.instructions[reduction]
        identity = OPERATORS[instruction.op].identity
        assert identity is not None
        self.define(reduction, self.dialect.literal(repr(identity(instruction.dtype)), instruction.dtype))

    def combined(self, reduction: int, first: str, second: str) -> str:
        op, dtype = self.plan.instructions[reduction][:2]
        return self.dialect.expression(op, dtype, [(first, dtype), (second, dtype)])

    def accumulate(self, reduction: int) -> None:
        (term,) = self.plan.instructions[reduction].args
        self.define(reduction, self.combined(reduction, self.name(reduction), self.name(term)))

    def offset(self, number: int, variables: Mapping[str, Index]) -> Index:
        """The offset of a Load or a Position, in terms of the variables of the source."""
        load = self.plan.instructions[number]
        bounds = {
            name: Index.over(f"({self.index_type}){self.name(bound)}", int(self.plan.instructions[bound].value))
            for name, bound in zip(bounds_in(load.offset), load.args, strict=True)
        }
        return load.offset.substitute({**variables, **bounds})

    def value(self, number: int, variables: Mapping[str, Index]) -> str:
        """The expression for one element."""
        instruction = self.plan.instructions[number]
        op, dtype, args = instruction[:3]
        if op == "Position":
            return str(self.offset(number, variables))
        if op == "Load":
            return self.loaded(number, f"{self.buffers[instruction.buffer]}[{self.offset(number, variables)}]")
        if op == "Bound":
            return f"bounded_{dtype}({self.name(args[0])}, {instruction.value})"
        if op in _BEYOND and (clamp := self._clamp(number)):
            return clamp
        return self.dialect.expression(op, dtype, [(self.name(arg), self.plan.instructions[arg].dtype) for arg in args])

    def _clamp(self, number: int) -> str | None:
        """A Maximum or a Minimum with a constant, by one comparison. That is false for NaN, which so is kept."""
        op, dtype, args = self.plan.instructions[number][:3]
        value, limit = (self.plan.instructions[arg] for arg in args)
        if not (
            dtype.is_float and limit.op == "Const" and limit.value != "nan" and value.dtype is limit.dtype is dtype
        ):
            return None
        beyond = _BEYOND[op] if float(limit.value) else f"{_BEYOND[op]}="  # since the zeros have two signs
        x, bound = map(self.name, args)
        return f"{x} {beyond} {bound} ? {bound} : {x}"

    def element(self, store: Store, variables: Mapping[str, Index]) -> str:
        return f"{self.buffers[store.buffer]}[{store.offset.substitute(variables)}]"

    def store(self, store: Store, target: str) -> None:
        value = self.name(store.value)
        if not self._stays_narrow(store.value):
            value = self.dialect.stored(value, self.plan.buffers[store.buffer].dtype)
        self.line(f"{target} = {value};", self.nodes_stored(store))
