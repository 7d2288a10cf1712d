"""One change to a graph that matches a rule: the rule still applies soundly, or it blames that very node."""

import pytest

from gkviewer.analysis.verify import verify
from gkviewer.api import load, optimize
from gkviewer.debug.why import WhyNot
from gkviewer.ir.tensor import Tensor
from gkviewer.ops.operator import operator_of
from gkviewer.rewrite.editor import Editor
from gkviewer.support.errors import IllTyped
from tests.passes.test_adam_fusion import adam
from tests.passes.test_batch_norm_fusion import batch_norm, steps
from tests.support import compared, graph_of, model

X = "x: f32[2, 3] = Input()\nw: f32[2, 3] = Input(replicated=True)\n"
GRADIENT = "f32[3] = Input()"
SITES = {
    "adam": ("adam-fusion", adam(g=GRADIENT)),
    "adam-weight-decay": ("adam-fusion", adam(g=GRADIENT, new_p="Sub(lp, Mul(lr, Add(Mul(0.1, lp), st)))")),
    "exported adam": ("adam-fusion", model("adam_single")),
    "batch-norm": ("batch-norm-fusion", batch_norm()),
    "mix 0": ("batch-norm-fusion", batch_norm(**steps("Cast(Mul(Sub(Cast({}, to=f16), {}), k), to=f16)"))),
    "exported batch-norm": ("batch-norm-fusion", model("bn_train")),
    "exported mix 1": ("batch-norm-fusion", model("bn_train_mix1_v1")),
    "allreduce": ("adjust-allreduce-mul-add", X + "Output(AddN(MakeTuple(Mul(AllReduce(x, ranks=2), 0.5), w)))"),
    "allreduce by Add": ("adjust-allreduce-mul-add", X + "Output(Add(w, Mul(AllReduce(x, ranks=2), 0.5)))"),
    "add-zero": ("arithmetic-simplify", X + "Output(Add(x, 0))"),
    "pow-one": ("arithmetic-simplify", X + "Output(Pow(x, 1))"),
    "const-mul": ("arithmetic-simplify", X + "Output(Mul(2, Mul(x, 3)))"),
    "mul-zero": ("arithmetic-simplify-2", "x: i32[3] = Input()\nOutput(Mul(x, 0))"),
    "pad-matmul": ("insert-pad", 'x: f16[3, 3] = Input()\nOutput(MatMul(x, x, kernel="K"))'),
}
OTHER_OPERATORS = {1: ["Abs", "Tanh"], 2: ["Add", "Sub", "Mul", "Div", "Maximum"]}


def other_operators(graph, node):
    names = {"Assign": ["AssignAdd"], "AssignSub": ["AssignAdd"]}.get(
        node.op, OTHER_OPERATORS.get(len(node.inputs), [])
    )
    for op in (op for op in names if op != node.op and operator_of(node).computes):

        def change(editor, op=op):
            editor.update(node.id, op=op, attrs={}, file_op=None)
            editor.rewire(node.id, node.inputs)
            return node.id

        yield f"{node.shown_name} as {op}", change


def other_constants(graph, node):
    for constant in (graph[source] for source in node.inputs if graph[source].op == "Const"):

        def change(editor, constant=constant):
            changed = editor.clone(constant, (), attrs={"value": Tensor.filled(constant.type, 7)})
            editor.rewire(node.id, (changed if source == constant.id else source for source in node.inputs))
            return changed

        yield f"{node.shown_name} with 7", change


def extra_nodes(graph, node):
    def user(editor):
        output = editor.graph.output
        editor.update(output.id, attrs={"names": None})
        editor.rewire(output.id, (*output.inputs, editor.add("Neg", [node.id], node)))
        return node.id

    def between(editor):
        extra = editor.add("Tanh", [node.id], node)
        editor.replace_uses(node.id, extra)
        return extra

    if operator_of(node).computes:
        yield f"{node.shown_name} with another user", user
        if not operator_of(node).writes:
            yield f"Tanh after {node.shown_name}", between


def changed_graphs(graph, matched):
    for node in (graph[id] for id in matched):
        for title, change in (
            pair for kind in (other_operators, other_constants, extra_nodes) for pair in kind(graph, node)
        ):
            editor = Editor(graph.copy())
            try:
                culprit = change(editor)
            except IllTyped:
                continue
            editor.finish()
            if not verify(editor.graph):
                yield title, editor.graph, culprit


LONG_SITES = ("adam-weight-decay", "mix 0", "exported batch-norm")
"""Each has a close relative that runs by default."""


def at_fault(reason):
    """Of two factors that disagree, nothing can tell which one was changed."""
    return [reason.bindings[name] for name in ("k0", "k1")] if reason.guard == "same-factor" else [reason.culprit]


@pytest.mark.parametrize(
    "site", [pytest.param(site, marks=[pytest.mark.thorough] * (site in LONG_SITES)) for site in SITES]
)
def test_the_rule_still_applies_soundly_or_blames_the_changed_node(site):
    pass_name, source = SITES[site]
    graph = graph_of(source) if isinstance(source, str) else load(source)
    (original,) = optimize(graph, passes=[pass_name]).steps
    wrong, blamed = [], 0
    for title, changed, culprit in changed_graphs(graph, original.matched):
        trace = optimize(changed, passes=[pass_name])
        if trace.steps:
            wrong += [title] if trace.problems or compared(trace).verdict == "different" else []
            continue
        # A large pattern's near miss is listed unasked. A small one's is given when the user asks about the site.
        reasons = trace.record_of(pass_name).not_applied
        if not reasons and len(original.matched) < 8:
            answer = WhyNot(trace, pass_name).about_node(original.matched[0])
            reasons = [reason for reason in answer.reasons if reason.rule == original.rule]
        blamed += 1
        wrong += (
            [] if reasons and culprit in at_fault(reasons[0]) else [(title, [reason.message for reason in reasons])]
        )
    assert (wrong, blamed > 0) == ([], True)
