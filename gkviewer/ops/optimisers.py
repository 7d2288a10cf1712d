"""Composite operators that update parameters in place."""

from gkviewer.errors import IllTyped
from gkviewer.ops.composite import composite
from gkviewer.ops.elementwise import Assign, Sqrt, Square
from gkviewer.ops.layout import Reshape, Slice
from gkviewer.ops.operator import Expr
from gkviewer.ops.structure import Load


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


def _adam(hyper: list[Expr], p: Expr, m: Expr, v: Expr, g: Expr, token: Expr) -> tuple[Expr, ...]:
    if not p.shape == m.shape == v.shape == g.shape:
        raise IllTyped(f"needs p, m, v and g of one shape, not {p.type}, {m.type}, {v.type} and {g.type}")
    b1, c1, b2, c2, eps, lr, *decay = (_first_element(x, p.tensor.rank) for x in hyper)
    old_p = Load(p, token)
    new_m = b1 * Load(m, token) + c1 * g
    new_v = b2 * Load(v, token) + c2 * Square(g)
    step = new_m / (eps + Sqrt(new_v))
    if decay:
        step = decay[0] * old_p + step
    return Assign(p, old_p - lr * step, token), Assign(m, new_m, token), Assign(v, new_v, token)


@composite("FusedAdam", writes=(6, 7, 8), sealed=True)
def FusedAdam(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr, p: Expr, m: Expr, v: Expr, g: Expr, token: Expr
) -> tuple[Expr, ...]:
    return _adam([b1, c1, b2, c2, eps, lr], p, m, v, g, token)


@composite("FusedAdamWeightDecay", writes=(6, 7, 8), sealed=True)
def FusedAdamWeightDecay(
    b1: Expr, c1: Expr, b2: Expr, c2: Expr, eps: Expr, lr: Expr,
    p: Expr, m: Expr, v: Expr, g: Expr, wd: Expr, token: Expr,
) -> tuple[Expr, ...]:  # fmt: skip
    return _adam([b1, c1, b2, c2, eps, lr, wd], p, m, v, g, token)
