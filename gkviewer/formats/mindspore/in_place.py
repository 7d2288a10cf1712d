"""In-place operators on computed tensors, as the pure values that our graphs are made of.

`t += y` changes the tensor that every earlier name for `t` refers to. Here it makes a new *version* of it instead, and
each later read is pointed at the newest. MindSpore orders those reads after the write with a token, so they also come
after it in the file.
"""

from collections import defaultdict

from gkviewer.analysis.uses import VARIABLES, handed_on
from gkviewer.formats.builder import GraphBuilder
from gkviewer.ir.node import Node
from gkviewer.ops.operator import operator_of
from gkviewer.ops.structure import REFUSAL
from gkviewer.support.errors import IllTyped


class Versions:
    """Follows the tensors that are changed in place while a file is read.

    An *original* is a tensor as it was first made. Ids grow as the file is read, so they also tell what came first.
    """

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._originals: dict[int, Node] = {}
        """For the result of each write, and any other name for a tensor, the original."""
        self._newest: dict[int, Node] = {}
        """By the id of the original."""
        self._viewed: dict[int, Node] = {}
        """For each view, the original whose memory it shares."""
        self._latest_id = 0
        self.writes: defaultdict[int, list[int]] = defaultdict(list)
        """By the id of an original, the ids of the writes to it."""
        self.last_reads: dict[int, int] = {}
        """By the id of an original, the id of the last write or call before its last ordered read."""

    def original(self, node: Node) -> Node:
        graph = self._builder.graph
        while node.id not in self._originals:
            passed = graph[node.inputs[0]] if node.op == "Load" else handed_on(graph, node)
            if passed is None:
                return node
            node = passed
        return self._originals[node.id]

    def require_writable(self, target: Node) -> None:
        if self._base_of(self.original(target)):
            raise IllTyped("on a view of another tensor is not supported")

    def note_write(self, target: Node, result: Node) -> None:
        original = self._originals[result.id] = self.original(target)
        self._newest[original.id] = original if original.op in VARIABLES else result
        self.writes[original.id].append(result.id)
        self._latest_id = result.id

    def note_update(self, update: Node) -> None:
        """For an operator that writes parameters itself, such as Assign or an optimiser."""
        slots = operator_of(update).writes
        originals = [self.original(self._builder.graph[update.inputs[slot]]) for slot in slots]
        for original in originals:
            self.writes[original.id].append(update.id)
        if slots == (0,):
            self._originals[update.id] = originals[0]

    def note_call(self, call: Node) -> None:
        self._latest_id = call.id

    def note_view(self, viewed: Node, view: Node) -> None:
        original = self.original(viewed)
        self._viewed[view.id] = self._base_of(original) or original

    def note_contiguous(self, source: Node, result: Node) -> None:
        """`contiguous` copies a view, and gives any other tensor itself."""
        original = self.original(source)
        if not self._base_of(original):
            self._originals[result.id] = original

    def newest(self, node: Node) -> Node:
        """What a read that is ordered by a token finds in this tensor, or in each of this tuple."""
        if node.op == "Load":  # which has read already
            return node
        if node.op == "MakeTuple":
            items = [self.newest(self._builder.graph[id]) for id in node.inputs]
            is_same = tuple(item.id for item in items) == node.inputs
            return node if is_same else self._builder.add("MakeTuple", items)
        original = self.original(node)
        self.last_reads[original.id] = self._latest_id
        base = self._base_of(original)
        if base and self._is_written_after(base, original):
            refusal = {REFUSAL: "of a tensor that is then changed in place is not supported"}
            return self._builder.add("Opaque", [node], refusal, node.type, file_op="View")
        if original.op in VARIABLES and node.op == "Depend":
            return node
        if original.op in VARIABLES and self._is_written_after(original, node):
            return original
        return self._newest.get(original.id, node)

    def _is_written_after(self, original: Node, node: Node) -> bool:
        return original.id in self.writes and self.writes[original.id][-1] > node.id

    def _base_of(self, node: Node) -> Node | None:
        """The tensor that this one is a view of, alone or as an item of a split."""
        is_item = node.op == "TupleGetItem" and node.id not in self._viewed
        return self._viewed.get(node.inputs[0] if is_item else node.id)
