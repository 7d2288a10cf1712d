"""Names that say what a kernel does, such as `bias_gelu`. Its label, such as `Fused_267`, is what identifies it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from gkviewer.analysis.kernel_idioms import KernelView, idioms_in, number_in
from gkviewer.ir.graph import post_order
from gkviewer.ir.node import Node
from gkviewer.ir.read_only import ReadOnlyGraph
from gkviewer.ir.types import TensorType
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Kind, operator_of

_MOST_NODES = 200
"""A larger cluster does too much to be named, and reading all of it would slow a picture down."""
_MOST_WORDS = 3
_MOST_CHARACTERS = 26
_OUR_LABEL = re.compile(r"([A-Za-z0-9]+)_\d+b*((?:\.\d+)*)")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SPELLINGS = {
    "MatMul": "Matmul",
    "Convolution": "Conv",
    "ReLU": "Relu",
    "GeLU": "Gelu",
    "SiLU": "Silu",
    "Reduce": "",
    "Fused": "",
    "WindowMax": "MaxPool",
    "WindowSum": "SumPool",
    "Akg": "",
    "Assign": "Update",
    "BroadcastTo": "Broadcast",
}
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Neg")


class _Rank(IntEnum):
    """How much a word tells. The least telling are dropped from a name that is too long."""

    MINOR = 0
    """Not worth a word beside an idiom."""
    ARITHMETIC = 1
    PLAIN = 2
    MAIN = 3


class _Word(NamedTuple):
    text: str
    rank: _Rank


def word_for(op: str) -> str:
    """An operator as a part of a name: LayerNorm is `layer_norm`."""
    spelling = op
    if op != "AllReduce":
        for ours, usual in _SPELLINGS.items():
            spelling = spelling.replace(ours, usual)
    return _WORD_START.sub("_", spelling or op).lower()


def kernel_name(graph: ReadOnlyGraph, label: str, members: Iterable[Node]) -> str:
    """A label that came from a file or another compiler is its own name."""
    ours = _OUR_LABEL.fullmatch(label)
    if not (ours and (ours[1] == "Fused" or ours[1] in OPERATORS)):
        return label
    is_one_expansion = ours[1] in OPERATORS and OPERATORS[ours[1]].kind is Kind.COMPOSITE and not ours[2]
    return word_for(ours[1]) if is_one_expansion else name_of_work(graph, members) or label


def launch_name(graph: ReadOnlyGraph, title: str, ids: Iterable[int]) -> str:
    """The title of a launch of these nodes, with what it does in place of a label."""
    nodes = [graph[id] for id in ids if id in graph]
    kernels: dict[str, list[Node]] = {}
    for node in nodes:
        kernels.setdefault(node.kernel or node.shown_name, []).append(node)
    label, comma, stage = title.partition(", ")
    if any(node.kernel == label for node in nodes):
        return kernel_name(graph, label, kernels[label]) + comma + stage
    if nodes and title == nodes[0].launch:
        names = Counter(name_of_work(graph, members) for members in kernels.values())
        commonest, _ = names.most_common(1)[0]
        return f"{commonest} and {len(kernels) - 1:,} more" if len(kernels) > 1 else commonest
    return title


def name_of_work(graph: ReadOnlyGraph, members: Iterable[Node]) -> str:
    """What these nodes do together, in at most three words, in the order in which they do it."""
    nodes = list(islice(members, _MOST_NODES + 1))
    if sealed := next((node.sealed_op for node in nodes if node.sealed_op), None):
        return word_for(sealed)
    if len(nodes) > _MOST_NODES:
        return "large_cluster"
    words = _words_of(KernelView(graph, nodes))
    if not words:  # there are only views and casts
        computing = [node for node in nodes if operator_of(node).computes] or nodes
        words = [_Word(word_for(node.op), _Rank.PLAIN) for node in computing]
    return _joined(words)


def _words_of(kernel: KernelView) -> list[_Word]:
    named: dict[int, str] = {}
    absorbed: set[int] = set()
    for idiom in idioms_in(kernel):
        if idiom.last.id not in absorbed:
            parts = kernel.leading_to(idiom.last, idiom.operands)
            absorbed.update(parts, (node.id for node in idiom.by_products))
            named = {id: word for id, word in named.items() if id not in parts} | {idiom.last.id: idiom.word}
    inside = kernel.inside
    order = post_order(
        sorted(inside), lambda id: [each.id for each in kernel.operands(inside[id]) if each.id in inside]
    )
    has_floats = any(map(_is_float, inside.values()))
    words = []
    for node in map(inside.__getitem__, order):
        if node.id in named:
            words.append(_Word(named[node.id], _Rank.MAIN))
        elif node.id not in absorbed and (_is_float(node) or not has_floats):  # the rest work out indices and masks
            words.append(_word_of(kernel, node))
    return [word for word in words if word.rank > _Rank.MINOR] if named else words


def _is_float(node: Node) -> bool:
    return not isinstance(node.type, TensorType) or node.type.dtype.is_float


def _word_of(kernel: KernelView, node: Node) -> _Word:
    operands = kernel.operands(node)
    if node.op in _ARITHMETIC:
        is_scaling = node.op in ("Mul", "Div")
        if any(number_in(each) is not None for each in operands):
            return _Word("scale" if is_scaling else node.op.lower(), _Rank.MINOR)
        if node.op in ("Add", "Mul") and kernel.weight_of(node):
            return _Word("scale" if is_scaling else "bias", _Rank.ARITHMETIC)
        return _Word(node.op.lower(), _Rank.ARITHMETIC if node.op in ("Add", "Mul") else _Rank.MINOR)
    if node.op == "Gather" and operands[0].op in ("Const", "Parameter", "Load") and number_in(operands[1]) is None:
        return _Word("embed", _Rank.PLAIN)
    is_main = operator_of(node).kind in (Kind.LIBRARY, Kind.REDUCE, Kind.COMPOSITE) or node.op == "Assign"
    return _Word(word_for(node.op), _Rank.MAIN if is_main else _Rank.PLAIN)


def _joined(words: Sequence[_Word]) -> str:
    ranks: dict[str, _Rank] = {}
    for text, rank in words:
        ranks[text] = max(rank, ranks.get(text, rank))
    while len(ranks) > 1 and (len(ranks) > _MOST_WORDS or len("_".join(ranks)) > _MOST_CHARACTERS):
        del ranks[min(ranks, key=ranks.__getitem__)]
    return "_".join(ranks)
