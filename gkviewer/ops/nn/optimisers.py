"""Composite operators of training, which update parameters."""

from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import And, Assign, Greater, Select, Sqrt, Square
from gkviewer.ops.layout import Reshape, Slice
from gkviewer.ops.operator import Expr
from gkviewer.ops.structure import Load
from gkviewer.support.errors import IllTyped


@composite("AssignAdd", writes=(0,))
def AssignAdd(parameter: Expr, value: Expr, token: Expr) -> Expr:
    return Assign(parameter, Load(parameter, token) + value, token)


@composite("AssignSub", writes=(0,))
def AssignSub(parameter: Expr, value: Expr, token: Expr) -> Expr:
    return Assign(parameter, Load(parameter, token) - value, token)


def _first_element(x: Expr, rank: int) -> Expr:
    """MindSpore's kernel reads element 0 of each hyper-parameter."""
    if any(dim != 1 for dim in x.shape):
        x = Slice(x, starts=[0] * x.tensor.rank, ends=[1] * x.tensor.rank)
    return Reshape(x, shape=[]) if x.tensor.rank > rank else x


def _adam(
    hyper: list[Expr], p: Expr, m: Expr, v: Expr, g: Expr, token: Expr, decoupled: bool = False
) -> tuple[Expr, ...]:
    if not p.shape == m.shape == v.shape == g.shape:
        raise IllTyped(f"needs p, m, v and g of one shape, not {p.type}, {m.type}, {v.type} and {g.type}")
    b1, c1, b2, c2, eps, lr, *decay = (_first_element(x, p.tensor.rank) for x in hyper)
    old_p = Load(p, token)
    new_m = b1 * Load(m, token) + c1 * g
    new_v = b2 * Load(v, token) + c2 * Square(g)
    step = new_m / (eps + Sqrt(new_v))
    if decay and not decoupled:
        step = decay[0] * old_p + step
    change = decay[0] * old_p + lr * step if decoupled else lr * step
    return Assign(p, old_p - change, token), Assign(m, new_m, token), Assign(v, new_v, token)


@composite("FusedAdam", writes=(6, 7, 8), sealed=True, positive_inputs=(8,))
def FusedAdam(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr, p: Expr, m: Expr, v: Expr, g: Expr, token: Expr
) -> tuple[Expr, ...]:
    return _adam([b1, c1, b2, c2, eps, lr], p, m, v, g, token)


@composite("FusedAdamWeightDecay", writes=(6, 7, 8), sealed=True, positive_inputs=(8,))
def FusedAdamWeightDecay(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr,
    p: Expr, m: Expr, v: Expr, g: Expr, wd: Expr, token: Expr, *, decoupled: bool = False,
) -> tuple[Expr, ...]:  # fmt: skip
    """The weight loses `lr * wd` of itself or, if `decoupled`, `wd` of itself whatever lr is."""
    return _adam([b1, c1, b2, c2, eps, lr, wd], p, m, v, g, token, decoupled)


def _scalar(x: Expr) -> Expr:
    return Reshape(x, shape=[]) if x.rank else x


@composite("ApplyMomentum", writes=(0, 1))
def ApplyMomentum(
    w: Expr, accumulator: Expr, lr: Expr, g: Expr, momentum: Expr, token: Expr, *, nesterov: bool = False
) -> tuple[Expr, ...]:
    lr, momentum = (_scalar(Load(x, token)) for x in (lr, momentum))
    moved = Load(accumulator, token) * momentum + g
    step = g + moved * momentum if nesterov else moved
    return Assign(w, Load(w, token) - lr * step, token), Assign(accumulator, moved, token)


@composite("SGD", writes=(0, 3, 5), positive_inputs=(2, 4))
def SGD(
    w: Expr,
    g: Expr,
    lr: Expr,
    accumulator: Expr,
    momentum: Expr,
    stat: Expr,
    token: Expr,
    *,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> tuple[Expr, ...]:
    """Gradient descent with optional momentum. With none, the accumulator and `stat` keep their values.

    `stat` is positive until the first step, which starts the accumulator at the gradient.
    """
    lr, momentum = (converted(_scalar(Load(x, token)), w.dtype) for x in (lr, momentum))
    old_w, old_accumulator, old_stat = (Load(x, token) for x in (w, accumulator, stat))
    if weight_decay:
        g = g + weight_decay * old_w
    has_momentum = Greater(momentum, 0)
    is_first = And(has_momentum, Greater(old_stat, 0))
    damped = (1 - dampening) * g if dampening else g
    moved = Select(is_first, g, old_accumulator * momentum + damped)
    step = Select(has_momentum, g + moved * momentum if nesterov else moved, g)
    return (
        Assign(w, old_w - lr * step, token),
        Assign(accumulator, Select(has_momentum, moved, old_accumulator), token),
        Assign(stat, Select(is_first, 0, old_stat), token),
    )


def _moments(m: Expr, v: Expr, g: Expr, b1: Expr, b2: Expr, token: Expr) -> tuple[Expr, Expr]:
    g = converted(g, g.dtype.widened)
    return b1 * Load(m, token) + (1 - b1) * g, b2 * Load(v, token) + (1 - b2) * Square(g)


@composite("Adam", writes=(0, 1, 2), positive_inputs=(2, 3, 4, 6, 7))
def Adam(w: Expr, m: Expr, v: Expr, *rest: Expr, nesterov: bool = False) -> tuple[Expr, ...]:
    """`rest` is b1's power, b2's power, lr, b1, b2, eps, the gradient and a token."""
    *settings, g, token = rest
    b1_power, b2_power, lr, b1, b2, eps = (_scalar(Load(x, token)) for x in settings)
    new_m, new_v = _moments(m, v, g, b1, b2, token)
    direction = b1 * new_m + (1 - b1) * g if nesterov else new_m
    step = lr * Sqrt(1 - b2_power) / (1 - b1_power) * direction / (Sqrt(new_v) + eps)
    return Assign(w, Load(w, token) - step, token), Assign(m, new_m, token), Assign(v, new_v, token)


@composite("AdamWeightDecay", writes=(0, 1, 2), positive_inputs=(2, 4, 5))
def AdamWeightDecay(w: Expr, m: Expr, v: Expr, *rest: Expr) -> tuple[Expr, ...]:
    """`rest` is lr, b1, b2, eps, the decay, the gradient and a token."""
    *settings, g, token = rest
    lr, b1, b2, eps, decay = (_scalar(Load(x, token)) for x in settings)
    new_m, new_v = _moments(m, v, g, b1, b2, token)
    old = Load(w, token)
    step = new_m / (Sqrt(new_v) + eps) + decay * old
    return Assign(w, old - lr * step, token), Assign(m, new_m, token), Assign(v, new_v, token)


@composite("Momentum")
def Momentum(g: Expr, accumulator: Expr, w: Expr, lr: Expr, *, momentum: float = 0.9) -> tuple[Expr, ...]:
    """The new weight and the new accumulator. Nothing is written."""
    moved = accumulator * momentum + g
    return w - lr * moved, moved
