"""Two ONNX models, before and after a pass: the values that they share, and the parts of the first between those."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path

from onnx import ModelProto, NodeProto, helper

from gkviewer.ir.types import Array
from gkviewer.onnx_writer.store import outline_of, store_model


def inputs_of(node: NodeProto) -> Iterator[str]:
    """With the names that its subgraphs read."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from (value.name for value in attribute.g.output)
            yield from (name for inner in attribute.g.node for name in inputs_of(inner))


class StoredModel:
    """A model in the store, with its main graph's nodes looked up by their results."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.proto = outline_of(path)
        self.producers = {name: node for node in self.proto.graph.node for name in node.output if name}
        self._weights = {tensor.name: tensor for tensor in self.proto.graph.initializer}

    def node_name(self, value: str) -> str:
        """What gkviewer calls the node that gives this value."""
        return self.producers[value].name or self.producers[value].output[0]

    def recipe_of(self, value: str) -> Hashable:
        """Equal in two models if they compute the value by the same operator, from the same names or weights."""
        node = self.producers[value]
        attributes = frozenset(attribute.SerializeToString() for attribute in node.attribute)
        weights = tuple(self._weights[name].SerializeToString() for name in inputs_of(node) if name in self._weights)
        return node.domain, node.op_type, tuple(node.input), attributes, weights

    def with_outputs(self, names: Iterable[str]) -> Path:
        """Stores a copy that gives these values too."""
        model = ModelProto()
        model.CopyFrom(self.proto)
        given = {value.name for value in model.graph.output}
        for name in names:
            if name not in given:
                model.graph.output.add(name=name)
        return store_model(model, self.path)

    def region(self, value: str, cuts: Mapping[str, Array], depth: int) -> tuple[set[str], set[str]]:
        """The values that lead to `value` from the nearest of `cuts`, or from `depth` further back, and those cuts."""
        inside = set[str]()
        border = {value}
        for _ in range(depth + 1):
            pending = [name for name in border if name in self.producers]
            border -= set(pending)
            while pending:
                node = self.producers[pending.pop()]
                inside.update(node.output)
                sources = set(inputs_of(node)) - inside
                border |= sources & cuts.keys()
                pending += (sources - cuts.keys()) & self.producers.keys()
        return inside, border - inside

    def extract(self, inside: set[str], inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Path:
        """Stores the nodes that give `inside` as a model of their own, typed like the arrays."""
        nodes = [node for node in self.proto.graph.node if inside.intersection(node.output)]
        used = {name for node in nodes for name in inputs_of(node)}
        weights = [tensor for name, tensor in self._weights.items() if name in used and name not in inputs]
        declared = [
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ]
            for arrays in (inputs, outputs)
        ]
        domains = {"", *(node.domain for node in nodes)}
        is_nested = self.proto.functions or any(each.HasField("g") for node in nodes for each in node.attribute)
        model = helper.make_model(
            helper.make_graph(nodes, "reproducer", declared[0], declared[1], weights),
            opset_imports=[opset for opset in self.proto.opset_import if is_nested or opset.domain in domains],
            ir_version=max(self.proto.ir_version, 4),  # before which a weight had to be an input too
            functions=self.proto.functions,
        )
        return store_model(model, self.path)
