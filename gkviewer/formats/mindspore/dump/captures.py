"""What each subgraph of a dump uses from those around it. Our functions take that as their first arguments."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from gkviewer.formats.builder import MAX_NODES
from gkviewer.formats.mindspore.converters import CONVERTERS
from gkviewer.formats.mindspore.dump.sections import Dump, Subgraph
from gkviewer.formats.mindspore.dump.statements import Statement, SubgraphRef, ValueUse, damaged
from gkviewer.ir.types import UNKNOWN, Type


class Closures:
    """Closure conversion for a dump: finds the outer values that each subgraph captures.

    On the way it rewrites each use of an outer value to that value's key, and types the subgraphs' parameters.
    """

    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        self._owners = {key: each.name for each in (*dump.subgraphs.values(), dump.entry) for key in each.parameters}
        self._positions = cache(self._positions_by_name)
        self._reached: dict[str, int] = {}
        """For each subgraph that has been entered, the statement that the walk is at."""
        self._users: dict[str, dict[str, int]] = defaultdict(dict)
        """For each subgraph, how often each other one mentions it."""
        self._outer_nodes: dict[ValueUse, Statement] = {}
        self.captured: dict[str, dict[ValueUse, None]] = defaultdict(dict)
        # The frames are on a list, since each `if` of a long function nests the rest of it one deeper.
        frames = [self._walk(dump.entry)]
        while frames:
            if inner := next(frames[-1], None):
                frames.append(self._walk(inner))
            else:
                frames.pop()
        self._pass_outwards()

    def describe(self, use: ValueUse) -> tuple[str, Type]:
        """The name and the type of a captured value."""
        if statement := self._outer_nodes.get(use):
            return "", statement.type or UNKNOWN
        owner = self._dump.subgraphs[use.subgraph or ""]
        return owner.parameters[use.key], owner.parameter_types.get(use.key, UNKNOWN)

    def _walk(self, subgraph: Subgraph) -> Iterator[Subgraph]:
        """Resolves the uses in one subgraph. It yields each inner subgraph at its first mention, to be walked then."""
        keys = {name: key for key, name in subgraph.parameters.items() if name and name not in CONVERTERS}
        for position, statement in enumerate(subgraph.statements):
            self._reached[subgraph.name] = position
            if statement.primitive in keys and not statement.attrs:  # a parameter that is called goes by its name
                statement.terms.insert(0, ValueUse(keys[statement.primitive]))
                statement.primitive = ""
            types = None
            for slot, term in enumerate(statement.terms):
                if isinstance(term, SubgraphRef):
                    self._note_mention(term.subgraph, subgraph, statement.line)
                    if term.subgraph not in self._reached:
                        yield self._dump.subgraphs[term.subgraph]
                elif isinstance(term, ValueUse) and (term.subgraph or term.key.startswith("%p")):
                    owner, key = self._owner_of(term, subgraph, statement.line)
                    statement.terms[slot] = use = ValueUse(key, None if owner is subgraph else owner.name)
                    if owner is not subgraph:
                        self.captured[subgraph.name][use] = None
                    if key in owner.parameters and key not in owner.parameter_types:
                        types = types or self._dump.parser.operand_types(statement)
                        if type_ := types[slot]:
                            owner.parameter_types[key] = type_

    def _note_mention(self, name: str, user: Subgraph, line: int) -> None:
        if name not in self._dump.subgraphs:
            raise damaged(line, f"the subgraph {name} is not in the file")
        users = self._users[name]
        users[user.name] = users.get(user.name, 0) + 1

    def _owner_of(self, use: ValueUse, user: Subgraph, line: int) -> tuple[Subgraph, str]:
        subgraphs = self._dump.subgraphs
        if use.key in user.parameters:
            return user, use.key
        if use.key in self._owners:
            named = subgraphs.get(use.subgraph or "")
            return named if named and use.key in named.parameters else subgraphs[self._owners[use.key]], use.key
        if use.subgraph in self._reached:
            owner = subgraphs[use.subgraph]
            positions = self._positions(owner.name).get(use.key, [])
            # Names repeat as Python variables do, so the latest before the inner subgraph's use is meant.
            if earlier := bisect_left(positions, self._reached[owner.name]):
                if (position := positions[earlier - 1]) < 0:
                    return owner, list(owner.parameters)[position]
                statement = owner.statements[position]
                self._outer_nodes[ValueUse(statement.key, owner.name)] = statement
                return owner, statement.key
        raise damaged(line, f"{use.key}{f' of {use.subgraph}' if use.subgraph else ''} is used but not defined")

    def _positions_by_name(self, subgraph: str) -> dict[str, list[int]]:
        """Parameters come before statement 0."""
        owner = self._dump.subgraphs[subgraph]
        positions = defaultdict[str, list[int]](list)
        names = [*owner.parameters.values(), *(statement.variable for statement in owner.statements)]
        for position, name in enumerate(names, -len(owner.parameters)):
            positions[name].append(position)
        return positions

    def _pass_outwards(self) -> None:
        """Whoever mentions a subgraph must supply what that captures, and so captures it too."""
        pending = [(name, use) for name, uses in self.captured.items() for use in uses]
        arguments = 0
        for name, use in pending:
            subgraph = self._dump.subgraphs[name]
            if subgraph is self._dump.entry:
                raise damaged(subgraph.line, f"{use.key} of {use.subgraph} is used outside that subgraph")
            for user, mentions in self._users[name].items():
                if (arguments := arguments + mentions) > MAX_NODES:
                    cause = f"its subgraphs hand on more than {MAX_NODES:,} outer values, which is the limit"
                    raise damaged(subgraph.line, cause)
                if user != use.subgraph and use not in self.captured[user]:
                    self.captured[user][use] = None
                    pending.append((user, use))
