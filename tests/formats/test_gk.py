from collections import Counter

import numpy as np
import pytest

from gkviewer.api import GkError, load
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from tests.support import CORPUS, graph_of, model, run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y = Sofmax(x)", "did you mean 'Softmax'"),
        ("y = Neg(z)", "z is not defined above"),
        ("x = Neg(x)", "x is defined twice"),
        ("y = Add(x)", r"Add takes \(x, y\)"),
        ("y = Add(x, Const([1, 2]))", "cannot broadcast"),
        ("y: f16[3] = Neg(x)", r"declared f16\[3\], but Neg gives f32\[3\]"),
        ("y = ReduceSum(x, axes=[1])", "has axis 1, but the rank is 1"),
        ("y = LayerNorm(x, x, x, epsilon=[])", "needs a number"),
        ("y = Input()", "needs a type"),
        ("y: f31[3] = Input()", "no dtype 'f31'"),
        ("y: i8[] = Const(300)", "does not fit i8"),
        ("y = Const([[1], [2, 3]])", "differ in length"),
        ("y = Assign(x, 1, Token())", "would never run"),
        ("y = x + 1", "arithmetic is written as calls"),
        ("import os", "expected `name = Operator"),
    ],
)
def test_a_mistake_is_reported_with_its_line(line, cause):
    with pytest.raises(GkError, match=f"^line 2: .*{cause}"):
        parse(f"x: f32[3] = Input()\n{line}\nOutput(x)")


@pytest.mark.parametrize(
    "form", ["{}", "y = {}", "y = Const({})", "y: {} = Input()", "y: f32[{}] = Input()", "y = Neg(1.0, name={})"]
)
def test_text_is_never_executed(form, tmp_path):
    with pytest.raises(GkError):
        parse(form.format(f"open({str(tmp_path / 'proof')!r}, 'w')") + "\nOutput(1.0)")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("depth", [150, 400, 100_000])
def test_deep_nesting_is_read_or_refused_without_a_crash(depth):
    try:
        outcome = len(parse(f"Output({'Neg(' * depth}1.0{')' * depth})")) == depth + 2
    except GkError as error:
        outcome = "nested" in str(error)
    assert outcome


@pytest.mark.parametrize("case", sorted(path.name for path in CORPUS.iterdir()))
def test_an_export_written_as_text_reads_back_the_same(case):
    graph = load(model(case))
    again = parse(to_text(graph))
    assert Counter(node.shown_op for node in again) == Counter(node.shown_op for node in graph)
    np.testing.assert_equal(run(again), run(graph))


@pytest.mark.parametrize(
    "constant",
    [
        "f32[5] = Const([0.1, -0.0, inf, nan, 1e-45])",
        "f16[2] = Const([0.1, 65504])",
        "bf16[2] = Const([0.1, 3e38])",
        "f64[] = Const(0.30000000000000004)",
        "i64[2] = Const([-9223372036854775808, 9223372036854775807])",
        "u64[2] = Const([1, 18446744073709551615])",
        "bool[2] = Const([True, False])",
        "f32[0, 2] = Const(0)",
    ],
)
def test_constants_read_back_bit_for_bit(constant):
    graph = graph_of(f"c: {constant}\nOutput(c)")
    assert run(parse(to_text(graph)))["out/c"].tobytes() == run(graph)["out/c"].tobytes()


@pytest.mark.parametrize(
    ("dtype", "items", "ending"),
    [
        ("f32", "-0.0, inf, -inf, nan, 1e-07, 3", "]"),
        ("u64", "18446744073709551615, 1", "]"),
        ("bool", "True, False", "]"),
        ("f32", "1., .5, -nan", ",]"),
    ],
)
def test_a_long_list_reads_the_same_on_one_line_as_on_many(dtype, items, ending):
    def bits(separator):
        size = 40 * len(items.split(","))
        graph = parse(f"# a weight\nw: {dtype}[{size}] = Const([{separator.join([items] * 40)}{ending})\nOutput(w)")
        return graph.of_op("Const")[0].attrs["value"].array().tobytes()

    assert bits(", ") == bits(",\n")
