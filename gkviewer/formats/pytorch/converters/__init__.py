"""A converter for each ATen operator that can be read. Importing a file registers its converters."""

from gkviewer.formats.pytorch.converters import (  # noqa: F401
    activations,
    attention,
    convolution,
    creation,
    indexing,
    layout,
    losses,
    normalisation,
    optimisers,
    pointwise,
    pooling,
    products,
    quantised,
    recurrent,
    reductions,
    resizing,
    scalars,
)
from gkviewer.formats.pytorch.converters.registry import CONVERTERS as CONVERTERS
from gkviewer.formats.pytorch.converters.registry import converter_for as converter_for
