import threading

import pytest

from gkviewer.debug.why import ask_by_name
from gkviewer.passes import user_rules
from gkviewer.passes.pipeline import run_pipeline
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options
from tests.support import graph_of, rules_applied

HEAD = "from gkviewer import Var, guard, rule\nfrom gkviewer.ops import Abs, Exp, Neg, ReduceSum\nx = Var('x')\n"
GRAPH = "a: f32[2, 2] = Input()\nn = Neg(a)\ne = Exp(n)\nOutput(MatMul(e, a))"


@pytest.fixture
def traced(tmp_path):
    def trace(body, name="my rules é.py", encoding="utf-8", newline="\n"):
        (tmp_path / name).write_text(HEAD + body, encoding=encoding, newline=newline)
        return run_pipeline(graph_of(GRAPH), Options(passes=(), rules=(tmp_path / name,)))

    return trace


def rule_with(body, pattern="Neg(x)"):
    return f"@rule({pattern})\ndef mine(x):\n    {body}\n"


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n", "name": "RULES.PY"}])
def test_the_rules_of_a_file_are_applied(traced, saved):
    trace = traced(rule_with("return x * -1"), **saved)
    assert (rules_applied(trace), trace.problems) == (["mine"], [])
    assert trace.steps[0].rule.source.endswith(", line 4")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("return 1 / 0", "line 6: ZeroDivisionError"),
        ("raise SystemExit(3)", "line 6: SystemExit"),
        ("return ReduceSum(x, axes=[5])", "line 6: ReduceSum"),
        ("return None", "line 4: TypeError: a replacement must be built"),
        ("return Neg(x)", "keep rewriting their own results; the last was mine (my rules é.py, line 4)"),
        ("return ReduceSum(x)", "(mine, my rules é.py, line 4)"),
        ("while True: pass", "line 6: it was still running"),
        ("while True:\n        try: sum(range(99))\n        except Exception: pass", "it was still running"),
    ],
)
def test_a_rule_that_fails_is_a_step_with_its_file_and_line(traced, monkeypatch, body, told):
    monkeypatch.setattr(user_rules, "SECONDS_FOR_A_CALL", 0.3 if "while" in body else 30)
    threads = threading.active_count()
    trace = traced(rule_with(body))
    assert told in trace.problems[0]
    assert "my rules é.py" in trace.problems[0]
    assert trace.steps[-1].problems
    assert trace.steps[-1].matched
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("def (", "line 4: SyntaxError"),
        ("\nimport nothing_of_the_kind", "line 5: ModuleNotFoundError"),
        ("from gkviewer.ops import Relu", "line 4: there is no operator 'Relu'; did you mean 'ReLU'?"),
        ("", "it has no rules"),
    ],
)
def test_a_file_that_cannot_be_loaded_is_one_error(traced, body, told):
    with pytest.raises(GkError, match="my rules é") as raised:
        traced(body)
    assert told in str(raised.value)


def test_what_a_rule_prints_stays_out_of_stdout(traced, capsys):
    traced("print('loading')\n" + rule_with("print('matched'); return x * -1"))
    out, err = capsys.readouterr()
    assert (out, err.split()[:2]) == ("", ["loading", "matched"])


def test_a_rule_from_a_file_answers_why_not(traced):
    trace = traced(rule_with("return Exp(x)", "Exp(Abs(x))"))
    (reason,) = ask_by_name(trace, "user-rules", ["e"]).reasons
    assert reason.rule.name == "mine"
    assert "Abs" in reason.message


def test_a_module_beside_the_file_is_imported_afresh_each_time(traced, tmp_path):
    for factor in (-1, -20):
        (tmp_path / "factors.py").write_text(f"K = {factor}")
        graph = traced("from factors import K\n" + rule_with("return x * K")).graph_at()
        assert [node.attrs["value"].uniform for node in graph if node.op == "Const"] == [factor]
