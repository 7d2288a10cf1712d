import gkviewer
from tests.passes.test_adam_fusion import adam
from tests.support import trace_of
from tests.workspace.test_dump_pipeline import printed

STOCK = """
g: f32[3] = Input()
w: f32[3] = Parameter()
m: f32[3] = Parameter()
v: f32[3] = Parameter()
update = Adam(w, m, v, 0.9, 0.999, 0.001, 0.9, 0.999, 1e-8, g, Token())
Output(update, Neg(g, name="other"))
"""
NOTE = "adam-fusion has nothing to do, since the graph is already fused: it has 1 Adam operator"


def test_python_says_that_a_stock_optimiser_is_already_fused():
    trace = trace_of(STOCK)
    assert gkviewer.why(trace, pass_name="adam-fusion").notes == [NOTE]
    assert gkviewer.why(trace).notes == [NOTE]
    answer = gkviewer.why(trace, "update", pass_name="adam-fusion")
    assert (answer.reasons, answer.notes[0]) == (
        [],
        "update is already one fused Adam, so adam-fusion leaves it as it is",
    )
    assert NOTE not in gkviewer.why(trace, "other").notes


def test_a_pass_that_did_the_fusing_or_is_off_does_not_say_so():
    assert gkviewer.why(trace_of(adam()), pass_name="adam-fusion").notes == []
    assert gkviewer.why(trace_of(STOCK, "cse"), pass_name="adam-fusion").notes == ["adam-fusion is off"]


def test_the_command_says_so(tmp_path, capsys):
    (path := tmp_path / "stock.gk").write_text(STOCK)
    assert printed(capsys, "why", path, "--pass", "adam-fusion", "--json") == {"reasons": [], "notes": [NOTE]}
    assert "already fused" in printed(capsys, "why", path)
