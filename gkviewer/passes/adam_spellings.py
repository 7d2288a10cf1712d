"""Recognising an Adam update by its algebra, where it is not grouped as MindSpore's pattern is.

Any update of this form is read, where every letter but p, m, v and g is a product or quotient of single numbers:

    m' = b1 * m + c1 * g
    v' = b2 * v + c2 * g * g
    p' = p - decay * p - rate * m' / (spread * Sqrt(v') + eps)

Bias correction ends up in `rate` and `spread`. Dividing through by `spread` gives FusedAdam's own lr and eps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from gkviewer.analysis.uses import value_users, writes_to
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.rewrite.patterns import all_equal
from gkviewer.rewrite.rules import Departure
from gkviewer.rewrite.scales import Scale
from gkviewer.rewrite.updates import (
    MAX_DEPTH,
    Term,
    Update,
    copies,
    has_one_element,
    hold_one_value,
    is_plain_number,
    updates_ending_in,
    variable_read,
    write_of,
    write_seen,
)
from gkviewer.support.text import a_or_an

_PRODUCTS = ("Mul", "Div", "Neg", "Reciprocal")
_ARITHMETIC = (
    *_PRODUCTS,
    "Add",
    "Sub",
    "Cast",
    "Sqrt",
    "Rsqrt",
    "Pow",
    "Depend",
    "Reshape",
    "Identity",
    "Addcmul",
    "Addcdiv",
)


@dataclass(frozen=True)
class AdamUpdate:
    """One weight's update, as FusedAdam would do it."""

    weight: Update
    first: Update
    second: Update
    gradient: Node
    settings: dict[str, Scale]
    """b1, c1, b2, c2, eps and lr, and wd if the weight decays. That is not multiplied by lr again."""
    nodes: tuple[Node, ...]
    """Those that it replaces."""


class _Product(NamedTuple):
    """A scale times some tensors, and over others. Each comes with the node that reads it."""

    scale: Scale = Scale()
    times: tuple[tuple[Node, Node], ...] = ()
    over: tuple[tuple[Node, Node], ...] = ()
    nodes: tuple[Node, ...] = ()

    def joined(self, other: "_Product") -> "_Product":
        return _Product(
            self.scale * other.scale, self.times + other.times, self.over + other.over, self.nodes + other.nodes
        )

    @property
    def inverse(self) -> "_Product":
        return _Product(self.scale.inverse, self.over, self.times, self.nodes)


class _NotAdam(Exception):
    """The update starts as Adam's does, and then differs."""

    def __init__(self, message: str, culprit: Node) -> None:
        super().__init__(message)
        self.culprit = culprit


def readings(graph: Graph, write: Node) -> Iterator[AdamUpdate | Departure]:
    """Each way to read this write as the end of a weight's update, or where that reading departs from Adam."""
    for weight in updates_ending_in(graph, write):
        reader = _Reader(graph, weight)
        try:
            yield from reader.updates()
        except _NotAdam as error:
            yield Departure(str(error), error.culprit, tuple(reader.nodes))


def _is_constant(graph: Graph, node: Node, number: float) -> bool:
    source = copies(graph, node)[-1]
    return source.op == "Const" and has_one_element(source) and all_equal(source.attrs["value"], number)


def _is_power(graph: Graph, node: Node, exponent: float) -> bool:
    return node.op == "Pow" and _is_constant(graph, graph[node.inputs[1]], exponent)


def _adds_zero_under_root(graph: Graph, node: Node) -> bool:
    """As in `Sqrt(v + eps_root)`, where that second eps is left at 0."""
    adds_zero = node.op == "Add" and _is_constant(graph, graph[node.inputs[1]], 0)
    return adds_zero and all(_is_root(graph, user) for user in value_users(graph, node.id))


def _factors_of(graph: Graph, node: Node) -> tuple[int, ...]:
    """The operands that the node multiplies or divides. None if it is no product."""
    if _is_power(graph, node, -1) or _adds_zero_under_root(graph, node):
        return node.inputs[:1]
    return node.inputs if node.op in _PRODUCTS else ()


def _is_root(graph: Graph, node: Node) -> bool:
    return node.op == "Sqrt" or _is_power(graph, node, 0.5)


def _arithmetic_behind(graph: Graph, node: Node) -> list[Node]:
    """The node, and those from which a few arithmetic operators make it."""
    found = {node.id: node}
    ring = [node]
    for _ in range(MAX_DEPTH):
        sources = {id for each in ring if each.op in _ARITHMETIC for id in each.inputs}
        ring = [graph[id] for id in sorted(sources - found.keys())]
        found |= {each.id: each for each in ring}
    return list(found.values())


class _Reader:
    """Works back from a weight's update to its two moments, and from those to the gradient."""

    def __init__(self, graph: Graph, weight: Update) -> None:
        self.nodes = weight.nodes
        """Those that have been found to fit."""
        self._graph = graph
        self._weight = weight

    def updates(self) -> Iterator[AdamUpdate]:
        (term,) = self._weight.others
        step = self._part(term.node) if term.is_part else self._product(term.node, term.path[-1])
        averages = [write for factor in step.times if (write := self._write_behind(*factor))]
        if not self._has_root(term.node):
            return
        if not averages:
            self._check_numerator(step, term.node)
            return
        self.nodes += [*step.nodes, *averages]
        moment, denominator = self._quotient(step, averages[0])
        eps, spread, squares = self._denominator(denominator)
        first = self._moments(*moment, "first")
        second = self._moments(*squares, "second")
        settings = {"lr": -term.scale * step.scale * spread.inverse, "eps": eps * spread.inverse}
        if decay := Scale.total([Scale(), *(-old.scale for old in self._weight.old)]):
            if decay.is_known and decay.number < 0:
                raise _NotAdam("the weight grows by a share of itself, where weight decay shrinks it", self.nodes[0])
            settings["wd"] = decay
        found = [update for pair in product(first, second) for update in self._with_gradient(*pair, settings)]
        if not found:
            raise self._different_gradients(first[0], second[0])
        yield from found

    def _has_root(self, step: Node) -> bool:
        return any(node.op in ("Sqrt", "Rsqrt", "Pow") for node in _arithmetic_behind(self._graph, step))

    def _check_numerator(self, step: _Product, whole: Node) -> None:
        """Objects if the numerator is made from a moving average but is not its new value, as in Nesterov's Adam."""
        graph = self._graph
        for factor, _ in step.times if step.over else ():
            if updates := self._averages_to_come(factor):
                message = f"{factor.shown_name} is the first moment before its update, not after"
            elif any(self._is_average(node) for node in _arithmetic_behind(graph, factor)):
                message = f"the step takes {factor.shown_name}, where Adam takes the first moment itself"
            else:
                continue
            stores = (write_of(graph, node) for node in _arithmetic_behind(graph, whole))
            self.nodes += [*step.nodes, *updates, *filter(None, stores)]
            raise _NotAdam(message, factor)

    def _averages_to_come(self, read: Node) -> list[Node]:
        """The writes that update a moving average, if this reads one."""
        variable = variable_read(self._graph, read)
        writes = writes_to(self._graph, variable) if variable and variable != self._weight.variable else ()
        return [write for write in writes if self._stores_average(write)]

    def _write_behind(self, value: Node, reader: Node) -> Node | None:
        """The write of a parameter whose new value this is: it is stored by that write, or read back after it."""
        graph = self._graph
        return write_seen(graph, value, reader) if variable_read(graph, value) else write_of(graph, value)

    def _is_setting(self, node: Node) -> bool:
        """Whether it is a hyper-parameter. If the weight has one element too, its shape does not tell."""
        if not is_plain_number(self._graph, node):
            return False
        behind = _arithmetic_behind(self._graph, node) if has_one_element(self._weight.variable) else ()
        return not any(self._is_average(each) for each in behind)

    def _is_average(self, node: Node) -> bool:
        """Whether it is a moving average, which a step counter and a power of beta are not."""
        write = self._write_behind(node, self._weight.writes[-1])
        return write is not None and self._stores_average(write)

    def _stores_average(self, write: Node) -> bool:
        return any(update.others[0].node.op != "Const" for update in updates_ending_in(self._graph, write))

    def _product(self, operand: Node, reader: Node, depth: int = MAX_DEPTH) -> _Product:
        graph = self._graph
        if self._is_setting(operand):
            return _Product(Scale.of(operand))
        *passed, node = copies(graph, operand)
        operands = _factors_of(graph, node)
        if not operands or depth == 0 or write_of(graph, node):
            return _Product(times=((node, reader),), nodes=tuple(passed))
        whole = _Product(Scale(-1.0 if node.op == "Neg" else 1.0), nodes=(*passed, node))
        factors = [self._product(graph[id], node, depth - 1) for id in operands]
        if node.op in ("Div", "Reciprocal", "Pow"):
            factors[-1] = factors[-1].inverse
        for factor in factors:
            whole = whole.joined(factor)
        return whole

    def _part(self, node: Node) -> _Product:
        """What an Addcmul or an Addcdiv adds, before its weight."""
        left, right = (self._product(self._graph[id], node) for id in node.inputs[1:3])
        return left.joined(right.inverse if node.op == "Addcdiv" else right)

    def _quotient(self, step: _Product, average: Node) -> tuple[tuple[Node, Node], Node]:
        """The step's first moment, with its reader, and what that is divided by."""
        moment = next(factor for factor in step.times if self._write_behind(*factor) == average)
        rest = [node for node, _ in (*step.times, *step.over) if node is not moment[0]]
        for node in rest:
            if node.op == "Rsqrt" or _is_root(self._graph, node):
                raise _NotAdam(f"no eps is added to {node.shown_name}; Adam adds it after the square root", node)
        sums = [node for node, _ in step.over if node.op == "Add"]
        if extra := [node for node in rest if node not in sums[:1]]:
            node = extra[0]
            raise _NotAdam(f"the step is scaled by {node.shown_name}, which is {node.type} and no single number", node)
        if len(step.times) != 1 or len(step.over) != 1:
            raise _NotAdam("the step is not the first moment over a root of the second", moment[0])
        return moment, sums[0]

    def _denominator(self, total: Node) -> tuple[Scale, Scale, tuple[Node, Node]]:
        """Of `spread * Sqrt(v') + eps`: eps, the spread, and v' with its reader."""
        graph = self._graph
        self.nodes.append(total)
        scaled, eps = sorted((graph[id] for id in total.inputs), key=self._is_setting)
        if not self._is_setting(eps):
            raise _NotAdam(f"{total.shown_name} adds two tensors, where Adam adds eps, a single number", total)
        outer = self._single_factor(scaled, total)
        root, _ = outer.times[0]
        if not _is_root(graph, root):
            raise _NotAdam(f"{root.shown_name} is {a_or_an(root.shown_op)}, where Adam has a square root", root)
        self.nodes.append(root)
        inner = self._single_factor(graph[root.inputs[0]], root)
        return Scale.of(eps), outer.scale * inner.scale.square_root, inner.times[0]

    def _single_factor(self, operand: Node, reader: Node) -> _Product:
        found = self._product(operand, reader)
        if len(found.times) != 1 or found.over:
            raise _NotAdam(f"{operand.shown_name} is not one tensor times single numbers", operand)
        self.nodes += found.nodes
        return found

    def _moments(self, value: Node, reader: Node, which: str) -> list[Update]:
        """The ways to read the update that gives this value."""
        write = self._write_behind(value, reader)
        if write is None and variable_read(self._graph, value):
            raise _NotAdam(f"{value.shown_name} is the {which} moment before its update, not after", value)
        if write is None:
            raise _NotAdam(f"{value.shown_name} stands where the {which} moment does, but is not stored", value)
        updates = list(updates_ending_in(self._graph, write))
        if not updates:
            stored = self._graph[write.inputs[1]]
            raise _NotAdam(f"{stored.shown_name} is not a multiple of the {which} moment plus one term", stored)
        if value.op == "Load":
            self.nodes.append(value)
        return updates

    def _peeled(self, term: Term, depth: int = MAX_DEPTH) -> Iterator[Term]:
        """The term, and then the same with more and more of its value's numbers moved into the scale."""
        graph = self._graph
        yield term
        *passed, node = copies(graph, term.node)
        if depth == 0 or node.op not in ("Mul", "Div", "Neg"):
            return
        operands = [graph[id] for id in node.inputs]
        choices = [(operands[0], Scale(-1.0))] if node.op == "Neg" else []
        if node.op != "Neg" and is_plain_number(graph, operands[1]):
            scale = Scale.of(operands[1])
            choices.append((operands[0], scale if node.op == "Mul" else scale.inverse))
        if node.op == "Mul" and is_plain_number(graph, operands[0]) and operands[0] is not operands[1]:
            choices.append((operands[1], Scale.of(operands[0])))
        for value, scale in choices:
            yield from self._peeled(Term(value, term.scale * scale, (*term.path, *passed, node)), depth - 1)

    def _as_squares(self, term: Term) -> Iterator[Term]:
        """The ways to read it as a scale times the square of a value."""
        graph = self._graph
        for outer in self._peeled(term):
            *passed, node = copies(graph, outer.node)
            if node.op == "Square" or _is_power(graph, node, 2):
                pair = node.inputs[0], node.inputs[0]
            elif node.op == "Mul":
                pair = node.inputs[0], node.inputs[1]
            elif node.op == "Addcmul" and outer.is_part:
                pair = node.inputs[1], node.inputs[2]
            else:
                continue
            for left, right in product(*(self._peeled(Term(graph[id])) for id in pair)):
                if hold_one_value(graph, left.node, right.node):
                    path = (*outer.path, *passed, node, *left.path, *right.path)
                    yield Term(left.node, outer.scale * left.scale * right.scale, path)

    def _with_gradient(self, first: Update, second: Update, settings: dict[str, Scale]) -> Iterator[AdamUpdate]:
        """The whole update, for each value that the first moment averages and the second squares."""
        kept = [Scale.total(old.scale for old in update.old) for update in (first, second)]
        if kept[0] is None or kept[1] is None or first.others[0].is_part:
            return
        own = [*self.nodes, *first.nodes, *second.nodes]
        linears = self._peeled(replace(first.others[0], path=()))
        for linear, square in product(linears, self._as_squares(replace(second.others[0], path=()))):
            every = {"b1": kept[0], "c1": linear.scale, "b2": kept[1], "c2": square.scale} | settings
            if hold_one_value(self._graph, linear.node, square.node) and all(each.fits_fp32 for each in every.values()):
                nodes = self._replaced(own, [*linear.path, *square.path])
                yield AdamUpdate(self._weight, first, second, linear.node, every, nodes)

    def _replaced(self, own: list[Node], of_gradient: list[Node]) -> tuple[Node, ...]:
        """Leaves out what others read and the update can spare: the gradient's products, copies and late Loads."""
        graph = self._graph
        nodes = {node.id: node for node in (*own, *of_gradient)}
        writes = [node.id for node in own if node.op != "Load" and variable_read(graph, node)]
        new_loads = [
            node for node in own if node.op == "Load" and (seen := write_seen(graph, node, node)) and seen.id in writes
        ]
        spare = [
            *(node for node in of_gradient if node.op != "Addcmul"),
            *new_loads,
            *(node for node in own if node.op == "Identity"),
        ]
        for node in sorted(spare, key=lambda node: -graph.depth(node.id)):
            if any(user.id not in nodes for user in value_users(graph, node.id)):
                nodes.pop(node.id, None)
        return tuple(nodes.values())

    def _different_gradients(self, first: Update, second: Update) -> _NotAdam:
        """Says why no gradient fits both moments."""
        self.nodes += [*first.nodes, *second.nodes]
        averaged = list(self._peeled(first.others[0]))
        squares = [term.node for term in self._as_squares(second.others[0])]
        if not squares:
            *_, last = self._peeled(second.others[0])
            return _NotAdam(f"the second moment averages {last.node.shown_name}, which is not a square", last.node)
        if any(hold_one_value(self._graph, term.node, square) for term in averaged for square in squares):
            return _NotAdam("its constants, multiplied out, are zero or outside the range of fp32", squares[0])
        names = averaged[-1].node.shown_name, squares[-1].shown_name
        return _NotAdam(f"the first moment averages {names[0]}, but the second squares {names[1]}", squares[-1])
