"""MindSpore's AdamFusion and AdamWeightDecayFusion, anchored on the three Assigns so that real exports match."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gkviewer.analysis.uses import variable_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType, as_tensor, shape_text, surely_same_shape
from gkviewer.ops.arithmetic import Lerp
from gkviewer.ops.elementwise import Abs, Assign, Cast, GreaterOrEqual, Select, Sqrt, Square
from gkviewer.ops.nn.optimisers import AssignAdd, AssignSub, FusedAdam, FusedAdamWeightDecay
from gkviewer.ops.operator import Expr, Ref, subexpressions
from gkviewer.ops.structure import Load
from gkviewer.passes.adam_spellings import AdamUpdate, readings
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.guards import keeps_dtype, keeps_effects, no_outside_users
from gkviewer.rewrite.matching import PartialMatch
from gkviewer.rewrite.patterns import ANYTHING, Named, Var, const, either
from gkviewer.rewrite.rules import Departure, Match, Refusal, Rule, guard, rule
from gkviewer.rewrite.updates import copies
from gkviewer.support.text import dtype_text

_HYPERPARAMETERS = ("b1", "c1", "b2", "c2", "eps", "lr", "wd")
_ROLES = {"p": "the weight", "m": "the first moment", "v": "the second moment", "g": "the gradient"}
_NEW_VALUES = ("p'", "m'", "v'")
_WRITES = (Assign, AssignAdd, AssignSub)


def _or_cast(value: Expr) -> Expr:
    # A 16-bit weight matches too, so that a guard can say what is wrong with it.
    return either(value, Cast(value))


def _update(with_decay: bool) -> list[Expr]:
    b1, c1, b2, c2, eps, lr, wd = map(Var, _HYPERPARAMETERS)
    p, m, v, g = map(Var, _ROLES)
    old_p, old_m, old_v = (_or_cast(either(Load(state, ANYTHING), state)) for state in (p, m, v))
    new_m = Named("m'", b1 * old_m + c1 * g)
    new_v = Named("v'", b2 * old_v + c2 * either(Square(g), g * g))
    step = new_m / (eps + Sqrt(new_v))
    new_p = Named("p'", old_p - lr * (wd * old_p + step if with_decay else step))
    return [Assign(state, _or_cast(new), ANYTHING) for state, new in ((p, new_p), (m, new_m), (v, new_v))]


@guard
def fp32_only(match: Match) -> Refusal | None:
    """Every tensor of the update is fp32."""
    named = [(_ROLES.get(name, name), match[name]) for name in (*_ROLES, *_HYPERPARAMETERS) if name in match.bindings]
    for role, node in (*named, *((node.shown_name, node) for node in match.inside.values())):
        if isinstance(node.type, TensorType) and node.type.dtype is not DType.F32:
            return Refusal(f"{role} is {dtype_text(node.type.dtype)}; FusedAdam needs fp32", node)
    return None


@guard
def same_shapes(match: Match) -> Refusal | None:
    """The weight, both moments and the gradient have one shape."""
    weight = as_tensor(match["p"].type)
    for name in "mvg":
        if not surely_same_shape(other := as_tensor(match[name].type), weight):
            shapes = shape_text(other.shape), shape_text(weight.shape)
            return Refusal(f"{_ROLES[name]} is {shapes[0]}, but the weight is {shapes[1]}", match[name])
    return None


@guard
def scalar_hyperparams(match: Match) -> Refusal | None:
    """Each hyper-parameter has one element."""
    for name in (name for name in _HYPERPARAMETERS if name in match.bindings):
        if any(dim != 1 for dim in as_tensor(match[name].type).shape):
            return Refusal(f"{name} is {match[name].type}; FusedAdam reads only one element of it", match[name])
    return None


@guard
def separate_state(match: Match) -> Refusal | None:
    """The weight and the two moments are three different parameters, and no other operand is a moment."""
    graph = match.graph
    state = {name: variable.id for name in "pmv" if (variable := variable_of(graph, match[name].id))}
    if len(set(state.values())) < 3:
        return Refusal("one parameter plays two parts in the update", match["m"])
    for name, node in match.bindings.items():
        is_operand = name not in state and name not in _NEW_VALUES
        variable = variable_of(graph, copies(graph, node)[-1].id, for_reading=True) if is_operand else None
        if variable and variable.id in (state["m"], state["v"]):
            return Refusal(f"{variable.shown_name} is a moment, and also {_ROLES.get(name, 'a setting')}", node)
    return None


_GUARDS = [fp32_only, same_shapes, scalar_hyperparams, separate_state, no_outside_users, keeps_effects]


@rule(_update(with_decay=True), _GUARDS, numerics="rounding")
def adam_weight_decay(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr,
    p: Expr, m: Expr, v: Expr, g: Expr, wd: Expr, token: Expr,
) -> Expr:  # fmt: skip
    """An Adam update with weight decay → FusedAdamWeightDecay"""
    return FusedAdamWeightDecay(b1, c1, b2, c2, eps, lr, p, m, v, g, wd, token)


@rule(_update(with_decay=False), _GUARDS, numerics="rounding")
def adam(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr, p: Expr, m: Expr, v: Expr, g: Expr, token: Expr
) -> Expr:
    """An Adam update → FusedAdam"""
    return FusedAdam(b1, c1, b2, c2, eps, lr, p, m, v, g, token)


def _rearranged(with_decay: bool) -> list[Expr]:
    """The form that other spellings are brought to. Each write may also be an AssignAdd or an AssignSub."""
    b1, c1, b2, c2, eps, lr, wd = map(Var, _HYPERPARAMETERS)
    p, m, v, g = map(Var, _ROLES)
    new_m = Named("m'", b1 * m + c1 * g)
    new_v = Named("v'", b2 * v + c2 * Square(g))
    step = lr * new_m / (Sqrt(new_v) + eps)
    new_p = Named("p'", p - wd * p - step if with_decay else p - step)
    return [
        either(Assign(state, new, ANYTHING), *(write(state, ANYTHING, ANYTHING) for write in _WRITES))
        for state, new in ((p, new_p), (m, new_m), (v, new_v))
    ]


def _as_match(graph: Graph, rule: Rule, update: AdamUpdate) -> PartialMatch:
    """Binds the state by its usual names, and the numbers that the settings are made from as k1, k2 and so on."""
    states = update.weight, update.first, update.second
    computed = {name: scale.expr for name, scale in update.settings.items()}
    numbers = {part.node.id: part.node for part in subexpressions(computed.values()) if isinstance(part, Ref)}
    bound = {pattern: state.writes[-1] for pattern, state in zip(rule.patterns, states, strict=True)}
    bound |= {Var(name): graph[state.writes[0].inputs[0]] for name, state in zip("pmv", states, strict=True)}
    bound[Var("g")] = update.gradient
    bound |= {Var(f"k{position}"): node for position, node in enumerate(numbers.values(), 1)}
    return PartialMatch(bound, update.nodes, computed=computed)


def _search(rule: Rule, graph: Graph, anchor: Node) -> Iterator[PartialMatch | Departure]:
    for reading in readings(graph, anchor):
        if isinstance(reading, Departure):
            yield reading
        elif ("wd" in reading.settings) == ("wd" in rule.parameters):
            yield _as_match(graph, rule, reading)


def _in_any_spelling(rule: Rule) -> Rule:
    return replace(rule, search=partial(_search, rule))


_REARRANGED_GUARDS = [guard for guard in _GUARDS if guard is not scalar_hyperparams]


@_in_any_spelling
@rule(_rearranged(with_decay=False), _REARRANGED_GUARDS, numerics="rounding")
def adam_rearranged(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr, p: Expr, m: Expr, v: Expr, g: Expr, token: Expr
) -> Expr:
    """Adam in another grouping → FusedAdam, with any bias correction in lr and eps"""
    return FusedAdam(b1, c1, b2, c2, eps, lr, p, m, v, g, token)


@_in_any_spelling
@rule(_rearranged(with_decay=True), _REARRANGED_GUARDS, numerics="rounding")
def adam_weight_decay_rearranged(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr,
    p: Expr, m: Expr, v: Expr, g: Expr, wd: Expr, token: Expr,
) -> Expr:  # fmt: skip
    """AdamW in another grouping → FusedAdamWeightDecay, with any bias correction in lr and eps"""
    return FusedAdamWeightDecay(b1, c1, b2, c2, eps, lr, p, m, v, g, wd, token, decoupled=True)


def _decomposed_lerp() -> Expr:
    """For accuracy, PyTorch sets out from whichever end is nearer."""
    weight, g = Var("weight"), Var("g")
    m = Var("m", lambda graph, node: node.op == "Load", ["Load"])
    is_past_half = Named("is_past_half", GreaterOrEqual(Abs(weight), const(0.5)))
    return Select(is_past_half, weight - const(1), weight) * (g - m) + Select(is_past_half, g, m)


@rule(_decomposed_lerp(), [keeps_dtype], numerics="rounding")
def moving_average(m: Expr, g: Expr, weight: Expr) -> Expr:
    """PyTorch's lerp of a parameter, as Core ATen decomposes it → Lerp, which the rules for Adam read"""
    return Lerp(m, g, weight)


PASS = Pass.of_rules(
    "adam-fusion",
    "Turns each written-out Adam update into one operator.",
    [
        adam_weight_decay,
        adam,
        adam_weight_decay_rearranged,
        adam_rearranged,
        replace(moving_average, lists_near_misses=False),
    ],
)
