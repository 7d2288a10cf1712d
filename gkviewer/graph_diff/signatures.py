"""Pairing the inputs and outputs of two graphs, by name or else by position."""

from collections.abc import Iterator, Sequence
from functools import cache

from gkviewer.analysis.bind_dims import symbols_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN, Dim, TensorType, TupleType, Type, with_dims


def _paired_places(ours: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """Those that no name pairs go in order if as many are left on each side, and otherwise keep their position."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(theirs):
        places.setdefault(name, []).append(place)
    found = {place: places[name].pop(0) for place, name in enumerate(ours) if name and places.get(name)}
    left = [place for place in range(len(ours)) if place not in found]
    free = set(range(len(theirs))).difference(found.values())
    if len(left) == len(free):
        return found | dict(zip(left, sorted(free), strict=True))
    return found | {place: place for place in left if place in free}


def paired_inputs(a: Graph, b: Graph) -> list[tuple[Node, Node]]:
    ours, theirs = (sorted(graph.of_op("Input"), key=lambda node: node.attrs["position"]) for graph in (a, b))
    places = _paired_places([node.name for node in ours], [node.name for node in theirs])
    return [(ours[place], theirs[other]) for place, other in sorted(places.items())]


def facing_dims(ours: Type, theirs: Type) -> Iterator[tuple[Dim, Dim]]:
    if isinstance(ours, TensorType) and isinstance(theirs, TensorType) and ours.rank == theirs.rank:
        yield from zip(ours.shape, theirs.shape, strict=True)


def in_terms_of(a: Graph, b: Graph) -> Graph:
    """A copy of b with a's names for its symbolic sizes, and with its outputs named and ordered as a's are."""
    b = _with_symbols_of(a, b)
    ours = a.output
    theirs = b.output
    results = list(theirs.inputs)
    names = theirs.attrs.get("names")
    # MindSpore returns one tuple where ONNX has several outputs.
    if _returns_a_tuple(a) and len(results) > 1:
        type_ = TupleType(tuple(b[id].type for id in results))
        b.put(id := b.new_id(), Node(id, "MakeTuple", tuple(results), type_))
        results = [id]
        names = None
    elif _returns_a_tuple(b) and not _returns_a_tuple(a) and (ours.attrs.get("names") or len(ours.inputs) > 1):
        results = _unpacked(b, theirs)
        names = None
    our_names = ours.attrs.get("names")
    if our_names is not None:
        places = _paired_places(our_names, names or [""] * len(results))
        extra = sorted(set(range(len(results))).difference(places.values()))
        names = (*(our_names[place] for place in sorted(places)), *(names[p] if names else str(p) for p in extra))
        results = [results[place] for place in (*(places[place] for place in sorted(places)), *extra)]
    attrs = ours.attrs if our_names is None else {**ours.attrs, "names": names}
    b.put(theirs.id, theirs.changed(inputs=tuple(results), attrs=attrs, type=result_type(b, results)))
    return b


def result_type(graph: Graph, results: Sequence[int]) -> TupleType:
    return TupleType(tuple(graph.nodes[id].type for id in results))


def _returns_a_tuple(graph: Graph) -> bool:
    results = graph.output.inputs
    return len(results) == 1 and isinstance(graph[results[0]].type, TupleType)


def _unpacked(graph: Graph, output: Node) -> list[int]:
    """The tensors that the graph returns. A tuple with a token in it stays whole, since that keeps effects alive."""
    results = list[int]()
    pending = [graph[output.inputs[0]]]
    opened = list[int]()
    while pending:
        node = pending.pop()
        if not isinstance(node.type, TupleType) or TOKEN in node.type.items:
            results.append(node.id)
        elif node.op == "MakeTuple":
            opened.append(node.id)
            pending += [graph[id] for id in reversed(node.inputs)]
        else:
            for index, type_ in reversed(list(enumerate(node.type.items))):
                pending.append(item := Node(graph.new_id(), "TupleGetItem", (node.id,), type_, {"index": index}))
                graph.put(item.id, item)
    for id in opened:
        if id in graph and graph.users(id) <= {output.id}:
            graph.put(id, None)
    return results


def _with_symbols_of(a: Graph, b: Graph) -> Graph:
    names: dict[Dim, Dim] = {}
    for ours, theirs in paired_inputs(a, b):
        for our_dim, dim in facing_dims(ours.type, theirs.type):
            if isinstance(our_dim, str) and isinstance(dim, str) and our_dim not in names.values():
                names.setdefault(dim, our_dim)
    names |= {symbol: f"{symbol}'" for symbol in symbols_of(b) if symbol not in names and symbol in names.values()}
    if all(old == new for old, new in names.items()):
        return b.copy()
    renamed = cache(lambda type_: with_dims(type_, lambda dim: names.get(dim, dim)))
    return Graph((node.changed(type=renamed(node.type)) for node in b), b.format, b.path, b.file_ops)
