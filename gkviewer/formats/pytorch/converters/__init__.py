"""A converter for each ATen operator that can be read. Importing a file registers its converters."""

from gkviewer.formats.pytorch.converters import (  # noqa: F401
    activations,
    attention,
    complex_numbers,
    convolution,
    creation,
    fourier,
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
from gkviewer.formats.pytorch.converters.registry import any_converter_for as any_converter_for
from gkviewer.formats.pytorch.converters.registry import converter_for as converter_for
