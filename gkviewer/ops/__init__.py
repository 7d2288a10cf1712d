"""One definition for each operator. `from gkviewer.ops import Mul` gives any of them, for patterns and rules."""

from gkviewer.ops import (  # noqa: F401
    collectives,
    dynamic,
    einsum,
    elementwise,
    indexing,
    joining,
    layout,
    randomness,
    reductions,
    slicing,
    structure,
)
from gkviewer.ops.nn import (  # noqa: F401
    activations,
    attention,
    batch_norm_training,
    convolution,
    layers,
    losses,
    normalisation,
    optimisers,
    pooling,
    resizing,
)
from gkviewer.ops.operator import OPERATORS as OPERATORS
from gkviewer.ops.operator import Operator
from gkviewer.support.text import no_such


def __getattr__(name: str) -> Operator:
    if name not in OPERATORS:
        raise AttributeError(no_such("operator", name, OPERATORS if name[:1].isupper() else ()))
    return OPERATORS[name]
