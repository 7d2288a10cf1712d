"""MindSpore's other optimisers, which scale each weight's step by its past gradients. They update their parameters.

Their inputs are in MindSpore's order. A hyper-parameter may be a parameter itself, and has one element.
"""

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Abs, And, Assign, Greater, Maximum, Minimum, Pow, Rsqrt, Select, Sign, Sqrt, Square
from gkviewer.ops.indexing import Gather
from gkviewer.ops.layout import ExpandDims, Reshape
from gkviewer.ops.nn.layers import mean
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceSum
from gkviewer.ops.structure import Depend, Load


def _loaded(token: Expr, *parameters: Expr) -> list[Expr]:
    return [Load(parameter, token) for parameter in parameters]


def _scalars(token: Expr, like: Expr, *settings: Expr) -> list[Expr]:
    return [converted(Reshape(value, shape=[]), like.dtype.widened) for value in _loaded(token, *settings)]


def _assigned(token: Expr, *updates: tuple[Expr, Expr]) -> tuple[Expr, ...]:
    return tuple(Assign(parameter, value, token) for parameter, value in updates)


def _moved(average: Expr, latest: Expr, decay: Expr) -> Expr:
    return decay * average + (1 - decay) * latest


@composite("ApplyGradientDescent", writes=(0,))
def ApplyGradientDescent(w: Expr, lr: Expr, g: Expr, token: Expr) -> Expr:
    (lr,) = _scalars(token, w, lr)
    return Assign(w, Load(w, token) - lr * g, token)


@composite("ApplyAdagrad", writes=(0, 1), positive_inputs=(1,))
def ApplyAdagrad(
    w: Expr, squares: Expr, lr: Expr, g: Expr, token: Expr, *, update_slots: bool = True, epsilon: float = 0.0
) -> tuple[Expr, ...]:
    (lr,) = _scalars(token, w, lr)
    old_w, total = _loaded(token, w, squares)
    if update_slots:
        total += Square(g)
    new_w = old_w - lr * g / (Sqrt(total) + epsilon)
    return _assigned(token, (w, new_w), (squares, total if update_slots else Depend(total, new_w)))


@composite("ApplyProximalAdagrad", writes=(0, 1), positive_inputs=(1, 2, 3, 4))
def ApplyProximalAdagrad(
    w: Expr, squares: Expr, lr: Expr, l1: Expr, l2: Expr, g: Expr, token: Expr
) -> tuple[Expr, ...]:
    lr, l1, l2 = _scalars(token, w, lr, l1, l2)
    total = Load(squares, token) + Square(g)
    rate = lr * Rsqrt(total)
    stepped = Load(w, token) - rate * g
    shrunk = Sign(stepped) * Maximum(Abs(stepped) - rate * l1, 0)
    return _assigned(token, (w, shrunk / (1 + rate * l2)), (squares, total))


@composite("ApplyAdadelta", writes=(0, 1, 2), positive_inputs=(1, 2, 4, 5))
def ApplyAdadelta(
    w: Expr, squares: Expr, step_squares: Expr, lr: Expr, rho: Expr, eps: Expr, g: Expr, token: Expr
) -> tuple[Expr, ...]:
    lr, rho, eps = _scalars(token, w, lr, rho, eps)
    old_w, old_squares, old_step_squares = _loaded(token, w, squares, step_squares)
    new_squares = _moved(old_squares, Square(g), rho)
    step = Sqrt(old_step_squares + eps) * Rsqrt(new_squares + eps) * g
    new_step_squares = _moved(old_step_squares, Square(step), rho)
    return _assigned(token, (w, old_w - lr * step), (squares, new_squares), (step_squares, new_step_squares))


@composite("ApplyRMSProp", writes=(0, 1, 2), positive_inputs=(1, 5, 7))
def ApplyRMSProp(
    w: Expr, squares: Expr, velocity: Expr, lr: Expr, g: Expr, decay: Expr, momentum: Expr, eps: Expr, token: Expr
) -> tuple[Expr, ...]:
    lr, decay, momentum, eps = _scalars(token, w, lr, decay, momentum, eps)
    new_squares = _moved(Load(squares, token), Square(g), decay)
    step = momentum * Load(velocity, token) + lr * g * Rsqrt(new_squares + eps)
    return _assigned(token, (w, Load(w, token) - step), (squares, new_squares), (velocity, step))


@composite("ApplyCenteredRMSProp", writes=(0, 1, 2, 3), positive_inputs=(2, 6, 8))
def ApplyCenteredRMSProp(
    w: Expr, average: Expr, squares: Expr, velocity: Expr, g: Expr,
    lr: Expr, decay: Expr, momentum: Expr, eps: Expr, token: Expr,
) -> tuple[Expr, ...]:  # fmt: skip
    """Where rounding makes the variance negative, the weight and its velocity stay as they are."""
    lr, decay, momentum, eps = _scalars(token, w, lr, decay, momentum, eps)
    old_w, old_mean, old_squares, old_velocity = _loaded(token, w, average, squares, velocity)
    new_mean = _moved(old_mean, g, decay)
    new_squares = _moved(old_squares, Square(g), decay)
    variance = new_squares - Square(new_mean) + eps
    step = momentum * old_velocity + lr * g * Rsqrt(variance)
    moves = Greater(variance, 0)
    new_w = Select(moves, old_w - step, old_w)
    new_velocity = Select(moves, step, old_velocity)
    return _assigned(token, (w, new_w), (average, new_mean), (squares, new_squares), (velocity, new_velocity))


@composite("ApplyFtrl", writes=(0, 1, 2), positive_inputs=(1, 4, 5, 6))
def ApplyFtrl(
    w: Expr, squares: Expr, linear: Expr, g: Expr, lr: Expr, l1: Expr, l2: Expr, lr_power: Expr, token: Expr
) -> tuple[Expr, ...]:
    lr, l1, l2, lr_power = _scalars(token, w, lr, l1, l2, lr_power)
    old_w, old_squares, old_linear = _loaded(token, w, squares, linear)
    new_squares = old_squares + Square(g)
    scale = Pow(new_squares, -lr_power)
    new_linear = old_linear + g - (scale - Pow(old_squares, -lr_power)) / lr * old_w
    new_w = Select(Greater(Abs(new_linear), l1), (Sign(new_linear) * l1 - new_linear) / (scale / lr + 2 * l2), 0)
    return _assigned(token, (w, new_w), (squares, Depend(new_squares, new_linear)), (linear, new_linear))


@composite("ApplyAdaMax", writes=(0, 1, 2), positive_inputs=(2, 3, 5, 6, 7))
def ApplyAdaMax(
    w: Expr, m: Expr, v: Expr, b1_power: Expr, lr: Expr, b1: Expr, b2: Expr, eps: Expr, g: Expr, token: Expr
) -> tuple[Expr, ...]:
    b1_power, lr, b1, b2, eps = _scalars(token, w, b1_power, lr, b1, b2, eps)
    new_m = _moved(Load(m, token), g, b1)
    new_v = Maximum(b2 * Load(v, token), Abs(g))
    step = lr / (1 - b1_power) * new_m / (new_v + eps)
    return _assigned(token, (w, Load(w, token) - step), (m, new_m), (v, new_v))


@composite("ApplyAmsgrad", writes=(0, 1, 2, 3), positive_inputs=(2, 3, 4, 5, 7, 8, 9))
def ApplyAmsgrad(
    w: Expr, m: Expr, v: Expr, largest_v: Expr, b1_power: Expr, b2_power: Expr,
    lr: Expr, b1: Expr, b2: Expr, eps: Expr, g: Expr, token: Expr,
) -> tuple[Expr, ...]:  # fmt: skip
    """Adam, dividing by the largest second moment so far."""
    b1_power, b2_power, lr, b1, b2, eps = _scalars(token, w, b1_power, b2_power, lr, b1, b2, eps)
    new_m = _moved(Load(m, token), g, b1)
    new_v = _moved(Load(v, token), Square(g), b2)
    new_largest = Maximum(Load(largest_v, token), new_v)
    step = lr * Sqrt(1 - b2_power) / (1 - b1_power) * new_m / (Sqrt(new_largest) + eps)
    return _assigned(token, (w, Load(w, token) - step), (m, new_m), (v, new_v), (largest_v, new_largest))


@composite("AdamNoUpdateParam", writes=(0, 1), positive_inputs=(1, 2, 3, 5, 6, 7))
def AdamNoUpdateParam(
    m: Expr, v: Expr, b1_power: Expr, b2_power: Expr, lr: Expr, b1: Expr, b2: Expr, eps: Expr, g: Expr, token: Expr,
    *, nesterov: bool = False,
) -> tuple[Expr, ...]:  # fmt: skip
    """What Adam would add to the weight, and the two moments, which it writes."""
    b1_power, b2_power, lr, b1, b2, eps = _scalars(token, m, b1_power, b2_power, lr, b1, b2, eps)
    new_m = _moved(Load(m, token), g, b1)
    new_v = _moved(Load(v, token), Square(g), b2)
    direction = _moved(new_m, g, b1) if nesterov else new_m
    change = -lr * Sqrt(1 - b2_power) / (1 - b1_power) * direction / (Sqrt(new_v) + eps)
    return converted(change, m.dtype), *_assigned(token, (m, new_m), (v, new_v))


def _length(x: Expr) -> Expr:
    return Sqrt(ReduceSum(Square(x)))


@composite("Lamb", writes=(0, 1, 2), positive_inputs=(2, 4, 5, 6, 8))
def Lamb(
    w: Expr, m: Expr, v: Expr, lr: Expr, b1: Expr, b2: Expr, eps: Expr, decay: Expr, steps: Expr, g: Expr, token: Expr
) -> tuple[Expr, ...]:
    """Adam with weight decay, whose step is scaled to the length of the weight."""
    lr, b1, b2, eps, decay, steps = _scalars(token, w, lr, b1, b2, eps, decay, steps)
    old_w = Load(w, token)
    new_m = _moved(Load(m, token), g, b1)
    new_v = _moved(Load(v, token), Square(g), b2)
    corrected_m = new_m / (1 - Pow(b1, steps))
    corrected_v = new_v / (1 - Pow(b2, steps))
    ratio = _length(old_w) / _length(corrected_m * Rsqrt(corrected_v + eps) + decay * old_w)
    trust = Select(And(Greater(_length(old_w), 0), Greater(_length(g), 0)), Minimum(ratio, 10), 1)
    step = corrected_m / (Sqrt(corrected_v) + eps) + decay * old_w
    return _assigned(token, (w, old_w - trust * lr * step), (m, new_m), (v, new_v))


def _root_mean_square(x: Expr) -> Expr:
    return Sqrt(mean(Square(x), None, keepdims=False))


@composite("AdaFactor", writes=(7, 8, 9, 10, 11), positive_inputs=(0, 1, 2, 3, 9, 10, 11))
def AdaFactor(
    epsilons: Expr, clip: Expr, b1: Expr, b2: Expr, decay: Expr, lr: Expr, g: Expr,
    w: Expr, m: Expr, rows: Expr, columns: Expr, squares: Expr, token: Expr,
    *, scaled: bool = False, first_moment: bool = False, decays: bool = False,
) -> tuple[Expr, ...]:  # fmt: skip
    """For a matrix it keeps the second moment by `rows` and `columns`, and for a vector in `squares`."""
    clip, b1, b2, decay, lr = _scalars(token, w, clip, b1, b2, decay, lr)
    least_square, least_scale = (Gather(Load(epsilons, token), constant(at, DType.I32)) for at in (0, 1))
    old_w, new_m, new_rows, new_columns, new_squares = _loaded(token, w, m, rows, columns, squares)
    latest = Square(g) + least_square
    if w.rank > 1:
        new_rows = _moved(new_rows, mean(latest, [-1], keepdims=False), b2)
        new_columns = _moved(new_columns, mean(latest, [-2], keepdims=False), b2)
        shares = ExpandDims(new_rows / mean(new_rows, [-1]), axes=[-1])
        step = g * Rsqrt(shares) * Rsqrt(ExpandDims(new_columns, axes=[-2]))
    else:
        new_squares = _moved(new_squares, latest, b2)
        step = g * Rsqrt(new_squares)
    if scaled:
        lr *= Maximum(_root_mean_square(old_w), least_scale)
    step = lr * step / Maximum(_root_mean_square(step) / clip, 1)
    if first_moment:
        step = new_m = _moved(new_m, step, b1)
    if decays:
        step += lr * decay * old_w
    return _assigned(
        token, (w, old_w - step), (m, new_m), (rows, new_rows), (columns, new_columns), (squares, new_squares)
    )
