"""MindSpore's primitives in terms of our operators, one file for each family."""

from gkviewer.formats.mindspore.converters import (  # noqa: F401
    activations,
    arithmetic,
    convolution,
    creation,
    detection,
    indexing,
    layout,
    losses,
    matrices,
    normalisation,
    optimisers,
    pooling,
    reductions,
    resizing,
    scalars,
    structure,
    subscripts,
)
from gkviewer.formats.mindspore.converters.registry import CONVERTERS as CONVERTERS
