"""MindSpore's InsertPadOps: a matmul is padded to the sizes that tensor cores want, and cut back."""

from dataclasses import replace
from typing import NamedTuple

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN, Dim, DType, TensorType, as_tensor, shape_text
from gkviewer.ops import OPERATORS
from gkviewer.ops.layout import PadAkg, UnPadAkg
from gkviewer.ops.nn.layers import Gemm
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.reductions import MatMul
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.guards import NEEDS_SIZES
from gkviewer.rewrite.patterns import Named, Var, either
from gkviewer.rewrite.rules import Match, Refusal, fixed_guard, guard, rule
from gkviewer.support.text import count, dtype_text
from gkviewer.trace.rule_info import RuleInfo

MAX_K = 4096
MAX_WORK = 3e10
_TRANSPOSES = ("transpose_a", "transpose_b")


class MatMulSizes(NamedTuple):
    m: int
    k: int
    n: int


UNITS = MatMulSizes(m=32, k=16, n=32)


def _dims(graph: Graph, matmul: Node) -> tuple[Dim, Dim, Dim]:
    """M, K and N. As in MindSpore, a B that has a batch is read as if it had A's rank."""
    a, b = (as_tensor(graph[source].type).shape for source in matmul.inputs[:2])
    rows = (1, 1, *a)[-2:]
    columns = (1, 1, *b[: max(len(a), 2)])[-2:]
    m, k = rows[::-1] if matmul.attrs["transpose_a"] else rows
    return m, k, columns[0 if matmul.attrs["transpose_b"] else 1]


def _sizes(match: Match) -> MatMulSizes:
    return MatMulSizes(*TensorType(DType.F16, _dims(match.graph, match.root)).dims)


def _needs_none(graph: Graph, matmul: Node) -> str | None:
    if not all(isinstance(graph[source].type, TensorType) for source in matmul.inputs):
        return "the types of its operands are not known"
    dims = _dims(graph, matmul)
    if all(isinstance(dim, int) and dim % unit == 0 for dim, unit in zip(dims, UNITS, strict=True)):
        return "M, K and N are {}, {} and {}, which need no padding".format(*dims)
    return None


@guard
def half_precision_only(match: Match) -> Refusal | None:
    """The product is fp16 or bf16, since padding pays on tensor cores."""
    dtype = as_tensor(match.root.type).dtype
    if dtype in (DType.F16, DType.BF16):
        return None
    return Refusal(f"the product is {dtype_text(dtype)}, and padding pays only for fp16 and bf16")


@guard
def inside_kernel(match: Match) -> str | None:
    """The product is part of a kernel, which cluster makes it."""
    return None if match.root.kernel else f"{match.root.shown_name} is in no kernel; expand and cluster put it in one"


@guard
def has_transpose_attrs(match: Match) -> str | None:
    """Both transposes are stated."""
    return next((f"{key} is missing" for key in _TRANSPOSES if match.root.attrs[key] is None), None)


@fixed_guard(NEEDS_SIZES)
def known_product_sizes(match: Match) -> Refusal | None:
    """M, K and N are known."""
    for letter, dim, operand in zip("MKN", _dims(match.graph, match.root), "aab", strict=True):
        if not isinstance(dim, int):
            return Refusal(f"{letter} is {dim or 'unknown'}, and its padding needs a size", match[operand])
    return None


@guard
def same_batch_dims(match: Match) -> Refusal | None:
    """Both operands are matrices, and B has A's batch or none."""
    a, b = (as_tensor(match[name].type) for name in "ab")
    for name, operand in (("a", a), ("b", b)):
        if operand.rank < 2:
            return Refusal(f"{name.upper()} is {operand}, which is not a matrix", match[name])
    if b.rank > 2 and a.shape[:-2] != b.shape[:-2]:
        batches = shape_text(a.shape[:-2]), shape_text(b.shape[:-2])
        return Refusal("A has the batch {} and B has {}, but both are padded by A's".format(*batches), match["b"])
    return None


@guard
def no_bias(match: Match) -> Refusal | None:
    """The product has no third input."""
    if len(match.root.inputs) < 3:
        return None
    bias = match.graph[match.root.inputs[2]]
    return Refusal(f"the third input, {bias.shown_name}, would not be padded, and would not fit", bias, match.root)


@guard
def fits_akg(match: Match) -> str | None:
    """K is at most 4096, and M·N·K under 3e10. A larger product gets Akg=False, and is left as it is."""
    m, k, n = _sizes(match)
    if k > MAX_K:
        return f"K is {k:,}, and over {MAX_K:,} MindSpore leaves a product to cuBLAS as it is"
    if m * n * k >= MAX_WORK:
        return f"M·N·K is {m * n * k:.2e}, and from {MAX_WORK:.0e} MindSpore leaves a product to cuBLAS as it is"
    return None


a = Var("a")
b = Var("b")
_MATMUL = either(MatMul(a, b), Gemm(a, b, Var("bias")))
_GUARDS = [
    half_precision_only,
    inside_kernel,
    has_transpose_attrs,
    known_product_sizes,
    same_batch_dims,
    no_bias,
    fits_akg,
]


def _padded(x: Expr, batch_rank: int, growth: tuple[int, int], transposed: bool) -> Expr:
    tail = [0] * batch_rank + [*(growth[::-1] if transposed else growth)]
    return PadAkg(x, head=[0] * len(tail), tail=tail, pad_val=0) if any(tail) else x


@rule(Named("product", _MATMUL, unless=_needs_none), _GUARDS, numerics="rounding")
def pad_matmul(match: Match, a: Expr, b: Expr) -> Expr:
    """A product of odd sizes → one with K a multiple of 16 and M and N of 32, between PadAkg and UnPadAkg"""
    root = match.root
    sizes = _sizes(match)
    more = MatMulSizes(*(-size % unit for size, unit in zip(sizes, UNITS, strict=True)))
    left = _padded(a, a.rank - 2, (more.m, more.k), root.attrs["transpose_a"])
    right = _padded(b, a.rank - 2 if b.rank > 2 else 0, (more.k, more.n), root.attrs["transpose_b"])
    bias = [Ref(match.graph[source]) for source in root.inputs[2:]]
    attrs = {**root.attrs, "Akg": True} if root.op == "MatMul" else root.attrs
    matmul = OPERATORS[root.op](left, right, *bias, **attrs)
    if matmul.type == UNKNOWN:
        return matmul
    wanted = *a.shape[:-2], sizes.m, sizes.n
    tail = [
        size - kept if isinstance(size, int) and isinstance(kept, int) else 0
        for size, kept in zip(matmul.shape[::-1], wanted[::-1], strict=False)
    ]
    return UnPadAkg(matmul, tail=tail[::-1]) if any(tail) else matmul


MARK = RuleInfo(
    "mark-akg", "The other products → the same, with Akg saying whether they fit AKG", "exact", is_rewrite=False
)
_ANY_MATMUL = replace(pad_matmul, patterns=(_MATMUL,))
"""The same guards, also for a matmul that needs no padding."""


def _run(driver: Driver) -> None:
    driver.apply_rules([pad_matmul])
    marks = {}
    for matmul in [node for node in driver.graph if node.op == "MatMul" and node.attrs["Akg"] is None]:
        result = driver.result(_ANY_MATMUL, matmul)
        if result and result.guard in (None, fits_akg):
            marks[matmul.id] = result.guard is None
    with driver.step(MARK, f"Akg on {count(len(marks), 'product')}", marks) as editor:
        for id, fits in marks.items():
            editor.update(id, attrs={**driver.graph[id].attrs, "Akg": fits})


PASS = Pass(
    "insert-pad",
    "Pads half-precision matrix products to the sizes that tensor cores want.",
    _run,
    (pad_matmul.info, MARK),
    patterns=[pad_matmul],
)
