"""Tuples, ordering, control flow and communication."""

from gkviewer import ops
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.signatures import Count
from gkviewer.ir.types import UNKNOWN, DType, TensorType
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped

_SPELLINGS = {
    "Depend": "Depend",
    "Load": "Load",
    "MakeTuple": "MakeTuple make_tuple MakeList make_list RealMakeTuple",
    "Partial": "Partial",
    "Switch": "Switch switch",
    "TupleGetItem": "TupleGetItem tuple_getitem ListGetItem list_getitem RealTupleGetItem",
    "UpdateState": "UpdateState",
}
STRUCTURAL = {name: op for op, names in _SPELLINGS.items() for name in names.split()}
"""Our operator for each primitive that computes nothing. Its name differs between stages and releases."""

for _op in ("Depend", "Load", "MakeTuple", "Partial", "Switch", "UpdateState"):
    same_as(OPERATORS[_op], _SPELLINGS[_op])

same_as(ops.Identity, "Identity identity StopGradient stop_gradient TensorMove Clone Contiguous")
namesakes("Assign AssignAdd AssignSub")


@converter(_SPELLINGS["TupleGetItem"])
def _item(items: Expr, index: Count) -> Expr:
    if isinstance(items.type, TensorType):  # a computed tuple of numbers is a vector here
        return ops.Gather(items, index if isinstance(index, Expr) else constant(index, DType.I64))
    if isinstance(index, Expr) and items.type is UNKNOWN:  # one of open length, such as a range
        return ops.Gather(items, index)
    if isinstance(index, Expr):
        raise IllTyped("whose index is computed is not supported")
    return ops.TupleGetItem(items, index=index)


@converter("switch_layer")
def _chosen_function(index: Expr, functions: list[Expr]) -> Expr:
    """`cells[index]`, for an index that is a tensor."""
    place = ops.Mod(index, len(functions))
    chosen = functions[0]
    for number, function in enumerate(functions[1:], 1):
        chosen = ops.Switch(ops.Equal(place, number), function, chosen)
    return chosen


@converter("Print ScalarSummary TensorSummary ImageSummary HistogramSummary")
def _report(*inputs: Expr) -> Expr:
    """It reports nothing here, but keeps what it would report alive. Its result only orders."""
    reported = (x for x in inputs if x.op != "Literal")
    return ops.Depend(constant(0, DType.I32), *reported)


@converter("raise")
def _raise(*inputs: Expr) -> Expr:
    """A function that reaches it fails to run, as it does in MindSpore."""
    raise IllTyped("is the model's own report of an error")


@converter("JoinedStr")
def _message(*inputs: Expr) -> Expr:
    raise IllTyped("makes the message of an error that the model reports")


@converter("AllReduce")
def _all_reduce(x: Expr, *, op: str = "sum", rank_size: int | None = None) -> Expr:
    return ops.AllReduce(x, op=op, ranks=rank_size)
