"""Sums, means and maxima of embeddings, over runs of indices that begin at given offsets."""

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Equal, Greater, Less, Maximum, Select
from gkviewer.ops.indexing import Gather, Iota, SegmentSum, indexed_axis
from gkviewer.ops.layout import ExpandDims
from gkviewer.ops.operator import Expr, Indices, constant
from gkviewer.ops.rearranging import SegmentExtreme
from gkviewer.ops.sorting import SearchSorted


@composite("EmbeddingBag", indices=Indices(lambda table, *others, **attrs: indexed_axis(table, axis=0)))
def EmbeddingBag(
    table: Expr, indices: Expr, offsets: Expr, *weights: Expr, mode: str, ends_last: bool = False, skipped: int = -1
) -> Expr:
    """`mode` is "sum", "mean" or "max". With `ends_last`, the last offset ends a bag and begins none.

    The row `skipped` is left out of every bag, and an empty bag gives zeros.
    """
    count = offsets.dims[0] - ends_last
    rows = Gather(converted(table, table.dtype.widened), indices)
    if weights:
        rows *= ExpandDims(weights[0], axes=[1])
    bags = SearchSorted(converted(offsets, DType.I64), Iota(size=indices.dims[0]), right=True) - 1
    # What is in no bag goes to one more, which is dropped.
    bags = Select(Less(bags, 0), count, Select(Equal(indices, skipped), count, bags))
    sizes = SegmentSum(constant(1, rows.dtype, (indices.dims[0], 1)), bags, segments=count + 1)
    if mode == "max":
        combined = Select(Greater(sizes, 0), SegmentExtreme(rows, bags, segments=count + 1, largest=True), 0)
    else:
        combined = SegmentSum(rows, bags, segments=count + 1)
    if mode == "mean":
        combined /= Maximum(sizes, 1)
    return converted(Gather(combined, Iota(size=count)), table.dtype)
