"""MindSpore's FusedBatchNormFusion, MixPrecision0 and MixPrecision1, and the operators that update themselves."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

from gkviewer.analysis.uses import variable_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TupleType, as_tensor, shape_text
from gkviewer.ops.composite import converted
from gkviewer.ops.elementwise import Cast
from gkviewer.ops.nn.batch_norm_training import BNTrainingReduce, BNTrainingUpdate, TrainingBatchNorm
from gkviewer.ops.nn.normalisation import (
    BatchNorm,
    BatchNormalization,
    BatchNormInfer,
    PureBatchNorm,
    unbiased_variance,
)
from gkviewer.ops.nn.optimisers import AssignSub
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.structure import Load, MakeTuple, TupleGetItem
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.guards import NEEDS_VALUE, keeps_effects, no_outside_users
from gkviewer.rewrite.patterns import ANYTHING, REST, Named, Var, either
from gkviewer.rewrite.rules import Guard, Match, Refusal, fixed_guard, guard, rule
from gkviewer.rewrite.unguarded import drop_token
from gkviewer.support.text import dtype_text

x, scale, offset, mm, mv = map(Var, ("x", "scale", "offset", "mm", "mv"))
_ROLES = {"x": "x", "scale": "the scale", "offset": "the offset", "mm": "the moving mean", "mv": "the moving variance"}
_FLOATS = (DType.F16, DType.F32)
# The positions, among BatchNorm's results, of the batch's mean and of its two variances.
_MEANS = (1, 3)
_UNBIASED = 2
_BIASED = 4


def _written_out(step: Callable[[Expr, Expr, Expr], Expr]) -> list[Expr]:
    """The patterns of a BatchNorm whose moving averages are updated by separate operators.

    `step` makes the amount to subtract, from a moving statistic, the batch's, and a factor.
    """
    # MindSpore exports no BatchNorm that writes nothing, so a model that averages by hand gives it no momentum.
    forms = PureBatchNorm(x, scale, offset), BatchNorm(x, scale, offset, REST, momentum=0)
    bn = Named("bn", either(*forms, BatchNormInfer(x, scale, offset, REST)))
    statistics = Named("mean", TupleGetItem(bn)), Named("variance", TupleGetItem(bn))
    updates = []
    for moving, batch, factor in zip((mm, mv), statistics, (Var("k0"), Var("k1")), strict=True):
        old = either(Load(moving, ANYTHING), moving)
        updates.append(AssignSub(moving, step(old, batch, factor), ANYTHING))
    return [bn, *updates, *statistics]


@fixed_guard(NEEDS_VALUE)
def constant_factor(match: Match) -> Refusal | None:
    """The mean's factor is an fp16 or fp32 constant."""
    factor = match["k0"]
    if factor.op != "Const" or not factor.attrs["value"].is_available or not factor.attrs["value"].type.size:
        return Refusal(f"the factor, {factor.shown_name}, is not a constant, and it must become an attribute", factor)
    dtype = as_tensor(factor.type).dtype
    return None if dtype in _FLOATS else Refusal(f"the factor is {dtype_text(dtype)}, not fp16 or fp32", factor)


def _factor(match: Match) -> float:
    return float(match["k0"].attrs["value"].array().flat[0])


@guard
def getitem_indices(match: Match) -> Refusal | None:
    """One moving average follows the batch's mean, and the other its variance."""
    for name, wanted in (("mean", _MEANS), ("variance", (_UNBIASED, _BIASED))):
        if (index := match[name].attrs["index"]) not in wanted:
            where = " and ".join(map(str, wanted))
            return Refusal(f"{match[name].shown_name} takes result {index}, but the {name} is in {where}", match[name])
    return None


@guard
def is_training(match: Match) -> Refusal | None:
    """The BatchNorm normalises by the batch's own statistics."""
    if match["bn"].op == "BatchNormInfer":
        return Refusal("the BatchNorm is in inference mode, so it normalises by the statistics that it is given")
    return None


@guard
def same_factor(match: Match) -> Refusal | None:
    """Both moving averages have one constant factor, for every channel."""
    for factor in (match["k0"], match["k1"]):
        if factor.op != "Const" or not factor.attrs["value"].is_available:
            return Refusal(f"the variance's factor, {factor.shown_name}, is not a constant", factor)
        elements = factor.attrs["value"].array()
        if (others := elements[elements.astype(float) != _factor(match)]).size:
            return Refusal(
                f"one factor is {_factor(match):g} and another {others[0]!s}; the fused update has one", factor
            )
    return None


@guard
def nchw_4d(match: Match) -> Refusal | None:
    """The channels are x's second axis. It may have any number of axes after that."""
    rank = as_tensor(match["x"].type).rank
    if rank < 2:
        return Refusal(f"x is {match['x'].type}; BNTrainingUpdate needs a batch and channels", match["x"])
    if match["bn"].attrs.get("axis", 1) % rank != 1:
        return Refusal("the BatchNorm has its channels last; BNTrainingUpdate needs NCHW")
    return None


@guard
def float_casts(match: Match) -> Refusal | None:
    """The Casts, which vanish, are to fp16 or fp32."""
    for cast in (node for node in match.inside.values() if node.op == "Cast"):
        if (dtype := as_tensor(cast.type).dtype) not in _FLOATS:
            return Refusal(f"{cast.shown_name} converts to {dtype_text(dtype)}, and the fused update would not", cast)
    return None


@guard
def per_channel_statistics(match: Match) -> Refusal | None:
    """Each moving statistic has one element for each channel."""
    channels = as_tensor(match["scale"].type).shape
    for moving in (match["mm"], match["mv"]):
        if (shape := as_tensor(moving.type).shape) != channels:
            return Refusal(
                f"{moving.shown_name} is {shape_text(shape)}, but the scale is {shape_text(channels)}", moving
            )
    return None


@guard
def separate_statistics(match: Match) -> Refusal | None:
    """Each moving statistic is a parameter that plays no other part."""
    variables = {name: variable_of(match.graph, match[name].id) for name in _ROLES}
    for other, moving in combinations(_ROLES, 2):
        if moving in ("mm", "mv") and variables[other] == variables[moving]:
            return Refusal(f"one parameter is both {_ROLES[other]} and {_ROLES[moving]}", match[moving])
    return None


keeps_order = Guard(
    "keeps-order", "The update keeps its place among the other reads and writes. It repairs.", undo_repair=drop_token
)
stable_variance = Guard("stable-variance", "The squares are summed about each channel's mean, not zero. It repairs.")


def _update(match: Match, *token: Expr, **attrs: Any) -> list[Expr]:
    """The results of BNTrainingUpdate."""
    x, *state = (Ref(match[name]) for name in ("x", "scale", "offset", "mm", "mv"))
    centred = stable_variance.name not in match.guards_off
    sums = BNTrainingReduce(x, centred=centred)
    update = BNTrainingUpdate(
        x,
        TupleGetItem(sums, index=0),
        TupleGetItem(sums, index=1),
        *state,
        *token,
        epsilon=match["bn"].attrs["epsilon"],
        is_ref=bool(token),
        centred=centred,
        **attrs,
    )
    return [TupleGetItem(update, index=index) for index in range(7 if token else 5)]


def _as_batch_norm(x: Expr, update: list[Expr]) -> list[Expr]:
    """BatchNorm's five results, so that its gradient and any other reader are served too."""
    y, _, _, mean, variance = update[:5]
    return [y, mean, converted(unbiased_variance(variance, x, 1), variance.dtype), mean, variance]


def _fuse_written_out(match: Match, x: Expr, token: Expr) -> Expr:
    bn = match["bn"]
    picked = [match[name].attrs["index"] for name in ("mean", "variance")]
    update = _update(match, token, factor=_factor(match), unbiased=picked[1] != _BIASED)
    results = _as_batch_norm(x, update)
    if isinstance(bn.type, TupleType) and len(bn.type.items) > len(results):  # its own writes changed nothing
        results += [Load(Ref(match.graph[id]), token) for id in bn.inputs[3:5]]
    return MakeTuple(MakeTuple(*results), *update[5:], *(results[index] for index in picked))


def _cast_or_not(old: Expr) -> Expr:
    return either(Cast(old), old)


_GUARDS = [
    constant_factor,
    getitem_indices,
    is_training,
    same_factor,
    nchw_4d,
    float_casts,
    per_channel_statistics,
    separate_statistics,
    no_outside_users,
    keeps_effects,
    keeps_order,
    stable_variance,
]


@rule(_written_out(lambda old, batch, k: Cast((_cast_or_not(old) - batch) * k)), _GUARDS, numerics="rounding")
def batch_norm_mix_precision_0(match: Match, x: Expr, token: Expr) -> Expr:
    """BatchNorm, and moving averages that are cast after their factor → BNTrainingReduce and BNTrainingUpdate"""
    return _fuse_written_out(match, x, token)


@rule(_written_out(lambda old, batch, k: Cast(_cast_or_not(old) - batch) * k), _GUARDS, numerics="rounding")
def batch_norm_mix_precision_1(match: Match, x: Expr, token: Expr) -> Expr:
    """BatchNorm, and moving averages that are cast before their factor → BNTrainingReduce and BNTrainingUpdate"""
    return _fuse_written_out(match, x, token)


@rule(_written_out(lambda old, batch, k: (either(old, Cast(old)) - batch) * k), _GUARDS, numerics="rounding")
def batch_norm(match: Match, x: Expr, token: Expr) -> Expr:
    """BatchNorm and its two moving averages → BNTrainingReduce and BNTrainingUpdate"""
    return _fuse_written_out(match, x, token)


def _stands_still(graph: Graph, bn: Node) -> str | None:
    return None if bn.attrs["momentum"] else f"{bn.shown_name} has a momentum of 0, so it updates no statistics"


@rule(
    Named("bn", BatchNorm(x, scale, offset, mm, mv, ANYTHING), unless=_stands_still),
    [nchw_4d, separate_statistics, keeps_order, stable_variance],
    numerics="rounding",
)
def batch_norm_stock(match: Match, x: Expr, token: Expr) -> Expr:
    """A BatchNorm that updates its own statistics → BNTrainingReduce and BNTrainingUpdate"""
    attrs = match["bn"].attrs
    update = _update(match, token, factor=attrs["momentum"], unbiased=attrs["unbiased"])
    return MakeTuple(*_as_batch_norm(x, update), *update[5:])


@rule(
    Named("bn", BatchNormalization(x, scale, offset, mm, mv, training=True)),
    [nchw_4d, stable_variance],
    numerics="rounding",
)
def batch_norm_onnx(match: Match) -> Expr:
    """A BatchNormalization in training mode → BNTrainingReduce and a BNTrainingUpdate that writes nothing"""
    return MakeTuple(*_update(match, factor=1 - match["bn"].attrs["momentum"], unbiased=False)[:3])


@rule(Named("bn", TrainingBatchNorm(x, scale, offset, mm, mv)), [nchw_4d, stable_variance], numerics="rounding")
def batch_norm_pytorch(match: Match) -> Expr:
    """PyTorch's batch_norm in training → BNTrainingReduce and a BNTrainingUpdate that gives the new statistics"""
    return MakeTuple(*_update(match, factor=match["bn"].attrs["momentum"], unbiased=True))


PASS = Pass.of_rules(
    "batch-norm-fusion",
    "Turns a training BatchNorm and its moving averages into one reduction and one update.",
    [
        batch_norm_mix_precision_0,
        batch_norm_mix_precision_1,
        batch_norm,
        batch_norm_stock,
        batch_norm_onnx,
        batch_norm_pytorch,
    ],
)
