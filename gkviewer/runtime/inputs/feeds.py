"""What a run starts from: the user's arrays, the file's weights, and made-up values for the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from gkviewer.analysis.counts import failing_node, failure_text, pickle_warnings
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, Array, DType, TensorType, as_tensor, complex_as_pairs, shape_text
from gkviewer.ops.collectives import ranks_of
from gkviewer.ops.structure import ELIDED, REFUSAL, UNTYPED
from gkviewer.runtime.inputs.generator import InputGenerator
from gkviewer.runtime.inputs.picked_sizes import pick_sizes
from gkviewer.runtime.legalize import require_valid, specialize_shapes
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.ranks import SAME_AS, on_ranks
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.support.text import no_such


@dataclass
class Feeds:
    """The arrays of a graph's inputs and parameters, the sizes that they bind, and where each came from."""

    arrays: dict[tuple[str, str], Array] = field(default_factory=dict)
    """By position or name, not by id, so that they fit any step of the graph."""
    sizes: dict[str, int] = field(default_factory=dict)
    picked_sizes: dict[str, int] = field(default_factory=dict)
    """The symbols that nothing bound, with the sizes that they were given."""
    given: list[str] = field(default_factory=list)
    made_up: list[str] = field(default_factory=list)
    ranks: int = 1
    warnings: list[str] = field(default_factory=list)
    """About the user's arrays, such as floats that are too large for their input's dtype."""

    def sized(self, graph: Graph) -> Graph:
        """The graph as it will run, on all ranks. An input of no stated shape takes that of its array."""
        graph = on_ranks(graph, self.ranks).copy()
        for key, node in _stored_nodes(graph).items():
            if node.type == UNKNOWN and key in self.arrays:
                graph.put(node.id, replace(node, type=Tensor.of(self.arrays[key]).type))
        try:
            return specialize_shapes(graph, self.sizes)
        except IllTyped as error:
            given = ", ".join(f"{symbol}={size}" for symbol, size in self.sizes.items())
            advice = "; the sizes were picked, so bind them with --dim or under Inputs" if self.picked_sizes else ""
            raise GkError(f"with {given}, {error}{advice}" if given else str(error)) from None

    def by_id(self, graph: Graph) -> dict[int, Array]:
        return {node.id: self.arrays[key] for key, node in _stored_nodes(graph).items()}


def _stored_nodes(graph: Graph) -> dict[tuple[str, str], Node]:
    """Inputs by position, and parameters by name. Parameters that share a name are told apart by id."""
    nodes = {("Input", str(node.attrs["position"])): node for node in graph.of_op("Input")}
    for node in graph.of_op("Parameter"):
        key = "Parameter", node.name
        nodes[key if key not in nodes else ("Parameter", f"{node.name}#{node.id}")] = node
    return {key: node for key, node in nodes.items() if isinstance(node.type, TensorType) or node.type == UNKNOWN}


def match_inputs(graph: Graph, given: Mapping[str, ArrayLike]) -> Feeds:
    """Only the user's arrays, checked against the graph, with the sizes that they bind."""
    feeds = Feeds(ranks=ranks_of(graph))
    graph = on_ranks(graph, feeds.ranks) if given else graph
    nodes = _stored_nodes(graph)
    names = {node.name: key for key, node in reversed(nodes.items())} | {k[1]: k for k in nodes if k[0] == "Input"}
    names |= {node.name: key for key, node in nodes.items() if key[0] == "Input"}
    for label, value in given.items():
        if label.startswith(("out/", "state/")) and label not in names:
            continue
        name = label if label in names else label.removeprefix("in/")
        if name not in names and name.removeprefix("arr_").isdecimal():  # as np.savez calls an array with no name
            name = name.removeprefix("arr_")
        if name not in names:
            raise GkError(no_such("input", name, [node.name for node in graph.of_op("Input")]))
        if names[name] in feeds.arrays:
            raise GkError(f"{nodes[names[name]].name} is given twice")
        node = nodes[names[name]]
        if SAME_AS in node.attrs:
            raise GkError(f"{node.name} cannot be given, since {graph[node.attrs[SAME_AS]].name} is equal on all ranks")
        array = _in_pairs_if_wanted(node, value)
        feeds.arrays[names[name]] = np.asarray(array) if node.type == UNKNOWN else _fitted(node, array, feeds.sizes)
        feeds.given.append(node.name)
        feeds.warnings += _overflow_warnings(node, np.asarray(array), feeds.arrays[names[name]])
    return feeds


def require_typed(graph: Graph) -> None:
    """Refuses one of MindSpore's early dumps, which were written before types were inferred."""
    if failing := failing_node(graph.nodes.values()):
        raise GkError(f"it cannot run, since {failure_text(failing)}")
    if any(node.op == "Opaque" and node.attrs.get(REFUSAL) == UNTYPED for node in graph.nodes.values()):
        raise GkError(f"it cannot run, since {UNTYPED}; open a later dump, such as validate")


def prepare_feeds(graph: Graph, given: Mapping[str, ArrayLike] | None = None, seed: int = 0) -> Feeds:
    """All that a run of the graph starts from. What is neither given nor in the file is made up from `seed`."""
    return feeds_by_seed(graph, given)(seed)


def feeds_by_seed(graph: Graph, given: Mapping[str, ArrayLike] | None = None) -> Callable[[int], Feeds]:
    """Settles the graph's sizes once, and gives a function that makes up the missing values for any seed."""
    require_typed(graph)
    require_valid(graph)
    feeds = match_inputs(graph, given or {})
    feeds.picked_sizes = pick_sizes(graph, feeds.sizes)
    feeds.sizes |= feeds.picked_sizes
    graph = feeds.sized(graph)
    stored = _stored_nodes(graph)
    missing = {key: node for key, node in stored.items() if key not in feeds.arrays and SAME_AS not in node.attrs}
    feeds.warnings += pickle_warnings(missing.values())
    if shapeless := [node for node in missing.values() if node.type == UNKNOWN]:
        raise GkError(f"the file does not say what shape {shapeless[0].name} has, so it must be given")
    require_memory(sum(as_tensor(node.type).nbytes for node in missing.values()), "its inputs and weights")
    generator = InputGenerator(
        graph, 0, {stored[key].id: array for key, array in feeds.arrays.items() if key in stored}
    )
    return lambda seed: _completed(feeds, stored, missing, generator.reseeded(seed))


def _completed(
    given: Feeds,
    stored: Mapping[tuple[str, str], Node],
    missing: Mapping[tuple[str, str], Node],
    generator: InputGenerator,
) -> Feeds:
    feeds = replace(given, arrays=dict(given.arrays), sizes=dict(given.sizes), made_up=[])
    for key, node in missing.items():
        if "value" in node.attrs:
            feeds.arrays[key] = node.attrs["value"].array()
        else:
            feeds.arrays[key] = generator.values_for(node)
            feeds.made_up.append(node.name)
    # A long list is shown cut short, and nobody expects a constant to be on it.
    feeds.made_up.sort(key=lambda name: not name.startswith(ELIDED))
    keys = {node.id: key for key, node in stored.items()}
    for key, node in stored.items():
        if SAME_AS in node.attrs:
            feeds.arrays[key] = feeds.arrays[keys[node.attrs[SAME_AS]]]
    return feeds


def _overflow_warnings(node: Node, given: Array, rounded: Array) -> list[str]:
    if given.dtype == rounded.dtype or given.dtype == np.dtype("V2") or not as_tensor(node.type).dtype.is_float:
        return []
    lost = given[np.isfinite(given) & ~np.isfinite(rounded)]
    if not lost.size:
        return []
    largest = np.abs(lost.astype(np.float64)).max()
    return [
        f"input {node.name} is {as_tensor(node.type).dtype}, which overflows on {lost.size:,} of the {given.size:,} "
        f"values that were given (the largest is {largest:.4g})"
    ]


def _in_pairs_if_wanted(node: Node, value: ArrayLike) -> ArrayLike:
    """A complex array, for an input that holds complex numbers as pairs."""
    if isinstance(value, np.ndarray) and isinstance(node.type, TensorType) and node.type.shape[value.ndim :] == (2,):
        return complex_as_pairs(value)
    return value


def _fitted(node: Node, value: ArrayLike, sizes: dict[str, int]) -> Array:
    type_ = as_tensor(node.type)
    try:
        array = np.asarray(value)
    except ValueError:
        raise GkError(f"input {node.name} must be {type_}, but the rows that were given differ in length") from None
    is_beyond_numpy = type_.dtype is DType.BF16 or type_.dtype.is_narrow
    if is_beyond_numpy and array.dtype == np.dtype(f"V{type_.dtype.itemsize}"):
        array = array.view(type_.dtype.numpy)  # .npz keeps these as raw bytes
    given = f"{array.dtype}{shape_text(array.shape)}"
    if array.ndim != type_.rank:
        raise GkError(f"input {node.name} must be {type_}, but {given} was given")
    for axis, (dim, size) in enumerate(zip(type_.shape, array.shape, strict=True)):
        wanted = sizes.setdefault(dim, size) if isinstance(dim, str) else dim
        if wanted != size:
            bound = f" with {dim}={wanted}" if isinstance(dim, str) else ""
            raise GkError(f"input {node.name} must be {type_}{bound}, but {given} was given: axis {axis} differs")
    if array.dtype == type_.dtype.numpy:
        return array
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise GkError(f"input {node.name} must be {type_}, but {given} was given")
    with np.errstate(all="ignore"):
        converted = array.astype(type_.dtype.numpy, copy=False)
    # NumPy's default is 64 bits, so floats are rounded to the graph's dtype. Other values must survive.
    if not type_.dtype.is_float and not np.array_equal(converted, array):
        raise GkError(f"input {node.name} must be {type_}, and the {array.dtype} values that were given do not fit")
    return converted
