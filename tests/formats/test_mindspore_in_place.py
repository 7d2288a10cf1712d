"""In-place operators of MindSpore, which change what later nodes read."""

import numpy as np
import pytest

from gkviewer import GkError, load
from tests.formats.test_dump_syntax import VECTOR, dump
from tests.support import assert_results, run

X = np.float32([1, 2, 3, 4])
TOKEN = "<UMonad, NoShape>"


def result_of(tmp_path, *statements):
    """The statements are numbered from 1, after `%0 = Neg(x)`, and the last is returned."""
    lines = ["subgraph attr:", "subgraph @main() {"]
    for number, statement in enumerate(["Neg(%para1_x)", *statements]):
        type_ = TOKEN if statement.startswith("UpdateState") else VECTOR
        lines += [f"  %{number}(y) = {statement}", f"      : ({VECTOR}) -> ({type_})"]
    path = tmp_path / "graph.ir"
    path.write_text(dump("\n".join([*lines, f"  Return(%{len(statements)})", "}", ""])))
    return run(load(path), inputs={"x": X})


def test_a_read_before_a_write_finds_the_old_value_and_one_after_it_the_new(tmp_path):
    results = result_of(
        tmp_path,
        "Load(%0, U)",
        "UpdateState(U, %1)",
        "PrimFunc_InplaceMuls(%0, I64(3), %2)",
        "UpdateState(%2, %3)",
        "PrimFunc_InplaceAddsExt(%0, I64(1), I64(1), %4)",
        "UpdateState(%4, %5)",
        "Load(%3, %6)",
        "Mul(%1, %7)",
    )
    assert_results(results, {"out/0": -X * (-X * 3 + 1)})


def test_an_input_is_really_written(tmp_path):
    results = result_of(tmp_path, "PrimFunc_InplaceMuls(%para1_x, I64(3), U)", "UpdateState(U, %1)", "Load(%1, %2)")
    assert_results(results, {"out/0": X * 3, "state/x": X * 3})


@pytest.mark.parametrize(
    ("written", "read", "cause"),
    [("%1", "%0", "on a view of another tensor"), ("%0", "%1", "that is then changed in place")],
)
def test_a_write_that_a_view_would_share_is_refused(tmp_path, written, read, cause):
    with pytest.raises(GkError, match=cause):
        result_of(
            tmp_path,
            "PrimFunc_NarrowView(%0, I64(0), I64(0), I64(4), U)",
            "UpdateState(U, %1)",
            f"PrimFunc_InplaceMuls({written}, I64(3), %2)",
            "UpdateState(%2, %3)",
            f"Load({read}, %4)",
        )
