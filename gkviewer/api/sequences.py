"""Taking a caller's models as they are, for another tool to read, and a sequence of them as passes."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from gkviewer.api import arguments
from gkviewer.formats.loading import load, load_exported_program
from gkviewer.formats.pytorch.objects import is_exported_program
from gkviewer.ir.graph import Graph
from gkviewer.optimizers.model_sequence import NamedModel
from gkviewer.support.errors import GkError


def as_stored_graph(given: Any) -> Graph:
    """A ModelProto is first put in the store, so that its own operators can be run, and its weights are held once."""
    if isinstance(given, Graph):
        return given
    if arguments.is_path(given):
        return load(arguments.as_path("open", given))
    if is_exported_program(given):
        return load_exported_program(given)
    if not arguments.is_onnx_model(given):
        raise arguments.wrong("open", "a path, a graph or an onnx.ModelProto", given)
    from gkviewer.onnx_writer.store import store_model

    graph = load(store_model(deepcopy(given)))
    graph.path = None
    return graph


def named_models(given: Mapping[Any, Any] | Sequence[Any]) -> list[NamedModel]:
    """From a mapping of names to models, or a list of such pairs or of plain models."""
    items = list(given.items() if isinstance(given, Mapping) else given)
    if len(items) < 2:
        raise GkError(f"a sequence of models needs the original and at least one more, but this has {len(items)}")
    models = []
    for position, item in enumerate(items):
        name, model = item if isinstance(item, tuple) and len(item) == 2 else (_default_name(item, position), item)
        if not (isinstance(name, str) and name):
            raise arguments.wrong("a model's name", "text", name)
        is_in_memory = isinstance(model, Graph) or arguments.is_onnx_model(model) or is_exported_program(model)
        if not (is_in_memory or arguments.is_path(model)):
            raise arguments.wrong("a sequence of models", "paths, graphs or onnx.ModelProtos", model)
        models.append(NamedModel(name, f"Model {position} of the sequence.", partial(as_stored_graph, model)))
    return models


def _default_name(model: object, position: int) -> str:
    return arguments.as_path("open", model).stem if arguments.is_path(model) else f"model-{position}"
