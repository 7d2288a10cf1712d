"""What a run starts from: the user's arrays, the file's weights, and made-up values for the rest."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, TensorType, as_tensor, shape_text
from gkviewer.ops.dimensions import symbols_of, with_sizes
from gkviewer.runtime.made_up import made_up, must_be_positive
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.preparation import require_runnable
from gkviewer.wording import no_such

DEFAULT_SIZE = 8


@dataclass
class Feeds:
    arrays: dict[tuple[str, str], Array] = field(default_factory=dict)
    """By `key_of`, so that they fit any step of the graph."""
    sizes: dict[str, int] = field(default_factory=dict)
    picked_sizes: dict[str, int] = field(default_factory=dict)
    """The symbols that nothing bound, with the sizes that they were given."""
    made_up: list[str] = field(default_factory=list)

    def sized(self, graph: Graph) -> Graph:
        return with_sizes(graph, {symbol: self.sizes[symbol] for symbol in symbols_of(graph)})

    def by_id(self, graph: Graph) -> dict[int, Array]:
        return {node.id: self.arrays[key] for key, node in _stored_nodes(graph).items()}


def _stored_nodes(graph: Graph) -> dict[tuple[str, str], Node]:
    """Inputs by position, and parameters by name. Parameters that share a name are told apart by id."""
    nodes = {("Input", str(node.attrs["position"])): node for node in graph.of_op("Input")}
    for node in graph.of_op("Parameter"):
        key = "Parameter", node.name
        nodes[key if key not in nodes else ("Parameter", f"{node.name}#{node.id}")] = node
    return {key: node for key, node in nodes.items() if isinstance(node.type, TensorType)}


def read_npz(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(sum(entry.file_size for entry in archive.infolist()), "its arrays")
        with np.load(path, allow_pickle=False) as arrays:
            return {key: np.asarray(arrays[key]) for key in arrays if not key.startswith(("out/", "state/"))}
    except FileNotFoundError:
        raise GkError(f"{path}: there is no such file") from None
    except OSError as error:
        raise GkError(f"{path}: cannot be read: {error.strerror or error}") from error
    except zipfile.BadZipFile:
        raise GkError(f"{path}: this is not an .npz file, or it is cut short") from None
    except (GkError, ValueError, EOFError, MemoryError, zlib.error) as error:
        raise GkError(f"{path}: {error}") from None


def prepare_feeds(graph: Graph, given: Mapping[str, ArrayLike] | None = None, seed: int = 0) -> Feeds:
    nodes, feeds = _stored_nodes(graph), Feeds()
    names = {node.name: key for key, node in reversed(nodes.items())} | {k[1]: k for k in nodes if k[0] == "Input"}
    names |= {node.name: key for key, node in nodes.items() if key[0] == "Input"}
    for label, value in (given or {}).items():
        if label.startswith(("out/", "state/")) and label not in names:
            continue
        name = label if label in names else label.removeprefix("in/")
        if name not in names:
            raise GkError(no_such("input", name, [node.name for node in graph.of_op("Input")]))
        if names[name] in feeds.arrays:
            raise GkError(f"{nodes[names[name]].name} is given twice")
        feeds.arrays[names[name]] = _fitted(nodes[names[name]], value, feeds.sizes)
    feeds.picked_sizes = {symbol: DEFAULT_SIZE for symbol in symbols_of(graph) if symbol not in feeds.sizes}
    feeds.sizes |= feeds.picked_sizes
    graph = feeds.sized(graph)
    require_runnable(graph)
    missing = {key: node for key, node in _stored_nodes(graph).items() if key not in feeds.arrays}
    require_memory(sum(as_tensor(node.type).nbytes for node in missing.values()), "its inputs and weights")
    positive = must_be_positive(graph)
    for key, node in missing.items():
        if "value" in node.attrs:
            feeds.arrays[key] = node.attrs["value"].array()
        else:
            feeds.arrays[key] = made_up(node, seed, node.id in positive)
            feeds.made_up.append(node.name)
    return feeds


def _fitted(node: Node, value: ArrayLike, sizes: dict[str, int]) -> Array:
    type_ = as_tensor(node.type)
    try:
        array = np.asarray(value)
    except ValueError:
        raise GkError(f"input {node.name} must be {type_}, but the rows that were given differ in length") from None
    if type_.dtype is DType.BF16 and array.dtype == np.dtype("V2"):
        array = array.view(type_.dtype.numpy)  # .npz keeps bfloat16 as two raw bytes
    given = f"{array.dtype}{shape_text(array.shape)}"
    if array.ndim != type_.rank:
        raise GkError(f"input {node.name} must be {type_}, but {given} was given")
    for dim, size in zip(type_.shape, array.shape, strict=True):
        wanted = sizes.setdefault(dim, size) if isinstance(dim, str) else dim
        if wanted != size:
            bound = f" with {dim}={wanted}" if isinstance(dim, str) else ""
            raise GkError(f"input {node.name} must be {type_}{bound}, but {given} was given")
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise GkError(f"input {node.name} must be {type_}, but {given} was given")
    with np.errstate(all="ignore"):
        converted = array.astype(type_.dtype.numpy, copy=False)
    # NumPy's default is 64 bits, so floats are rounded to the graph's dtype. Other values must survive.
    if not type_.dtype.is_float and not np.array_equal(converted, array):
        raise GkError(f"input {node.name} must be {type_}, and the {array.dtype} values that were given do not fit")
    return converted
