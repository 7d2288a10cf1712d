"""What tests/data/saved/every_field.gkv holds: work in which no field has only its default. Its figures are made up."""

from dataclasses import replace
from math import inf, nan

import numpy as np

from gkviewer.comparison.by_pass import PassTime
from gkviewer.comparison.fp16_transfer import Fp16Transfer
from gkviewer.comparison.profile import RunProfile
from gkviewer.comparison.result import Blame, Comparison
from gkviewer.comparison.verdict import OutputResult, Verdict
from gkviewer.debug.bisect import Bisection
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, ForeignType, TensorType, TupleType
from gkviewer.runtime.listing import KernelListing
from gkviewer.runtime.timing import Timing
from gkviewer.trace.rule_info import PreviewNode, RuleInfo
from gkviewer.trace.trace import Decline, Options, Origin, PassRecord, Step, Trace
from gkviewer.workspace.workspace import Workspace

WEIGHTS = np.arange(1100, dtype=np.float32)


def _trace():
    rows = TensorType(DType.F32, ("batch", None, 3))
    one, weights = Tensor.filled(TensorType(DType.F32, (3,)), 1), Tensor.of(WEIGHTS)
    odd = Tensor.of(np.array([nan, -inf, -0.0, 1.5], DType.BF16.numpy))
    attrs = {
        "none": None,
        "flag": True,
        "whole": 2**63,
        "floats": (1.0, nan, inf, -inf, -0.0, 1e-45),
        "text": "f16",
        "dtype": DType.F16,
        "nested": ((1, 2), ("a", ())),
        "list": [1, [2]],
        "map": {"k": (1,)},
        "bytes": b"\x00\xff",
        "tensor": odd,
        "type": rows,
    }
    nodes = [
        Node(0, "Input", (), rows, {"position": 0}, "x"),
        Node(1, "Const", (), one.type, {"value": one}),
        Node(2, "Mul", (0, 1), rows, {}, "y", "net/act", file_op="Times", source="net.py:7\ny = x * 1"),
        Node(3, "Tanh", (2,), rows, {}, "z", kernel="K", launch="L"),
        Node(4, "Parameter", (), weights.type, {"value": weights}, "w"),
        Node(5, "Token", (), TOKEN),
        Node(6, "Opaque", (4, 5), ForeignType("string[2]"), attrs, file_op="Mystery"),
        Node(7, "Output", (3, 6), TupleType((rows, ForeignType("string[2]"))), {"names": ("z", "s")}),
        Node(8, "Input", (), UNKNOWN, {"position": 0}, function="body"),
        Node(9, "Output", (8,), TupleType((UNKNOWN,)), {"names": None}, function="body"),
    ]
    guards = (("keeps-shape", "The shape stays."), ("finite", "Nothing overflows."))
    sketch = (PreviewNode("Mul", ("x", "1"), (), "product"), PreviewNode("Tanh", (), (0,)))
    fixed, result = (("finite", "only a run can tell"),), (PreviewNode("", ("x",), ()),)
    rule = RuleInfo(
        "drop-one", "x * 1 → x", "rounding", "x * 1", guards, fixed, ("finite",), sketch, True, "r.py, line 3"
    )
    label = RuleInfo("relabel", "Moves a node.", "exact", is_rewrite=False)
    copy, rewired = Node(10, "Neg", (0,), rows), nodes[3].changed(inputs=(10,))
    edit = {10: (None, copy), 3: (nodes[3], rewired), 2: (nodes[2], None), 1: (nodes[1], None)}
    said = ("a note", ("z: it is wrong",), (("keeps-shape", "it grows"),), result, {10: 2})
    moved = {3: (rewired, rewired.changed(kernel="M", launch=None))}
    steps = [
        Step(1, "old-pass", rule, "y", (2, 1), {"x": 0}, frozenset({"keeps-shape"}), edit, 4, 3, *said),
        Step(2, "old-pass", label, "z", (3,), {}, frozenset(), moved, 4, 2),
    ]
    decline = Decline("old-pass", rule, "finite", "it overflows", "z", (3, 10), {"x": 0}, 10, 2, 3, result)
    near = Decline("old-pass", rule, None, "it is a Neg", "neg", (10,), {}, 10, 2)
    passes = [
        PassRecord(
            "old-pass", "A pass of the past.", True, range(1, 3), (decline,), 4, 2, {"Neg": 1}, "it gave up", (near,)
        ),
        PassRecord("off", "Does nothing.", False, range(3, 3), (), 4, 2, {"Neg": 1}),
    ]
    # The pinned file stores no origins, and these are not the passes of any release.
    steps = [replace(step, origin=Origin.IMPORTED) for step in steps]
    passes = [replace(record, origin=Origin.IMPORTED) for record in passes]
    options = Options(("old-pass",), True, frozenset({"keeps-shape"}), {"width": 3}, 2, frozenset({"x"}))
    return Trace(Graph(nodes, "onnx", None, {"Times": 1}), options, steps, passes)


def _comparison():
    source = "// z\nz[i] = tanhf(y[i]);"
    product = KernelListing("Mul_2", (2,), "cuBLAS", 96, 1.5, "// a call", {}, 3, 2.25, 4096)
    before = [product, KernelListing("K", (3,), "elementwise", 48, 1.25, source, {1: (3, 2)}, 1, 4.0)]
    after = [KernelListing("M", (3, 10), "elementwise", 48, 1.0, source, {1: (3,)}, 1, 3.0)]
    return Comparison(
        device="gpu",
        hardware="Some GPU",
        device_fuses=True,
        outputs=[OutputResult("out/z", "f32[2, 2, 3]", Verdict.DIFFERENT, inf, 1e-7, 0.5, "at [0], 1 became inf")],
        before=RunProfile(before, Timing((10.0, 11.0, 12.0)), 0.5, 4400),
        after=RunProfile(after, Timing((3.0, 3.5, 4.0)), 0.25, 2200),
        problems=["z: it is wrong"],
        made_up=["x"],
        picked_sizes={"batch": 2},
        passed_over="A second GPU is busy.",
        ranks=2,
        narrowed=[Fp16Transfer("y", "f32[2, 2, 3]", 24, 70000.0, 0.001, 2, 1)],
        blame=Blame(1, "drop-one", ("keeps-shape",)),
        bandwidth=2e12,
        replaced=[{0: 0.5, 1: 1.0}],
        by_pass=[PassTime("before", 0, 4, 11.0, 0, False, 5.75), PassTime("old-pass", 2, 1, 3.5, -7.5, True, 1.0)],
    )


def every_field():
    found = Bisection(
        (0, 2), "numpy", 3, 2, "old-pass", "relabel", "z", 1, "M", 2, 3, "z", "1 became inf", Verdict.DIFFERENT
    )
    view = {"step": 1, "zoom": 1.5, "open": [1, {"a": None}]}
    return Workspace(_trace(), "every field", _comparison(), (0, 2), found, view, rule_files=("r.py",))
