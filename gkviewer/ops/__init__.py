"""One definition for each operator. `from gkviewer.ops import Mul` gives any of them, for patterns and rules."""

from gkviewer.ops import (  # noqa: F401
    arithmetic,
    collectives,
    dynamic,
    einsum,
    elementwise,
    embedding_bags,
    indexing,
    joining,
    layout,
    matrices,
    narrow,
    quantisation,
    randomness,
    rearranging,
    reductions,
    sequences,
    shape_rules,
    signals,
    slicing,
    sorting,
    special_functions,
    statistics,
    structure,
    subscripts,
)
from gkviewer.ops.nn import (  # noqa: F401
    activation_gradients,
    activations,
    adaptive_optimisers,
    attention,
    batch_norm_training,
    convolution,
    ctc,
    detection,
    fused_attention,
    grid_sampling,
    indexed_pooling,
    layers,
    losses,
    normalisation,
    optimisers,
    pointwise_losses,
    pooling,
    recurrence,
    recurrent,
    regions,
    resizing,
    transformers,
)
from gkviewer.ops.operator import OPERATORS as OPERATORS
from gkviewer.ops.operator import Operator
from gkviewer.support.text import no_such


def __getattr__(name: str) -> Operator:
    if name not in OPERATORS:
        raise AttributeError(no_such("operator", name, OPERATORS if name[:1].isupper() else ()))
    return OPERATORS[name]
