"""The self-test meets every kind of launch, notices a wrong value, and fits only the estimates that are shown."""

import json
from dataclasses import replace

import pytest

from gkviewer.api import optimize
from gkviewer.cli.main import main
from gkviewer.codegen.cost import reference_rates
from gkviewer.formats.gk.reader import parse
from gkviewer.ir.types import DType
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Kind
from gkviewer.runtime import calibration, program
from gkviewer.runtime.calibration import Calibration, load_calibration, save_calibration
from gkviewer.runtime.listing import estimate_of, list_kernels
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import GemmLaunch, KernelLaunch, ParallelLaunch
from gkviewer.selftest import running
from gkviewer.selftest.cases import FLOATS, all_cases
from tests.support import rules_applied, trace_of


@pytest.fixture(autouse=True)
def private_calibration(monkeypatch, tmp_path):
    monkeypatch.setattr(calibration, "calibration_path", lambda: tmp_path / "calibration.json")


@pytest.fixture
def two_small_cases(monkeypatch):
    monkeypatch.setattr(running, "MAX_ELEMENTS", running.MIN_ELEMENTS)
    monkeypatch.setattr(running, "copy_bandwidth", lambda device: 1e10)
    monkeypatch.setattr(running, "all_cases", lambda elements: {"Some": all_cases(elements)["Elementwise kernels"][:2]})


def selftest(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["selftest", *map(str, arguments)])
    return stopped.value.code


def test_the_cases_meet_every_schedule_dtype_operator_and_library_call():
    met = set()
    for case in (case for cases in all_cases(running.MAX_ELEMENTS).values() for case in cases):
        graph = parse(case.text)
        met |= {node.op for node in graph} | {node.type.dtype for node in graph.of_op("Input")}
        last = optimize(graph, without=case.without).graph_at()
        met |= {node.op for node in last} | {node.type.dtype for node in last.of_op("Recode")}
        for launch in lower(last).launches:
            if isinstance(launch, KernelLaunch):
                schedule = launch.schedule
                form = "sliced" if schedule.slices > 1 else "whole" if schedule.holds_row else "looping"
                met |= {(schedule.kind, form), (schedule.kind, schedule.threads_per_row)}
            elif isinstance(launch, GemmLaunch):
                met.add(("product", launch.dtype))
            else:
                met.add("side by side" if isinstance(launch, ParallelLaunch) else launch.kernel.name)
    operators = {name for name, operator in OPERATORS.items() if operator.kind is Kind.ELEMENTWISE}
    assert met >= {
        *DType,
        *operators,
        *(("product", dtype) for dtype in FLOATS),
        *((kind, form) for kind in ("row", "column") for form in ("whole", "looping", "sliced")),
        *[("flat", "whole"), ("tile", "whole"), ("row", 1), ("row", 32), ("row", 128), ("column", 1), "side by side"],
        *["kernel_cumsum", "kernel_segment_sums", "kernel_scatter", "kernel_scatter_add", "kernel_move_by_digit"],
    }


@pytest.mark.thorough
def test_every_check_passes(device):
    outcome = running.run_selftest(print, device)
    assert [check for check in outcome.checks if not check.ok] == []
    assert load_calibration() == outcome.calibration
    assert (outcome.calibration is not None) == (device == "gpu")


@pytest.mark.usefixtures("two_small_cases")
def test_the_command_prints_and_saves_its_checks(tmp_path, capsys):
    assert selftest("--device", "cpu", "-o", tmp_path / "é results.JSON") == 0
    assert "All 2 checks passed on cpu" in capsys.readouterr().out
    saved = json.loads((tmp_path / "é results.JSON").read_text())
    assert (saved["device"], saved["ok"], saved["calibration"]) == ("cpu", True, None)
    first = saved["checks"][0]
    assert (first["name"], first["ok"], first["launches"]) == ("bias and GELU", True, 1)
    nbytes = (2 * running.MIN_ELEMENTS + 1024) * 4
    assert first["bandwidth_share"] == pytest.approx(nbytes / first["time_us"] * 1e6 / 1e10)
    assert load_calibration() is None


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [("0.044715f", "0.0457f", "values of out/0 are wrong"), ("0.044715f", ")", "the C compiler")],
)
@pytest.mark.usefixtures("two_small_cases")
def test_a_faulty_kernel_fails_its_own_check_only(old, new, problem, monkeypatch, capsys):
    write = program.c_source
    monkeypatch.setattr(
        program, "c_source", lambda schedule: replace(write(schedule), code=write(schedule).code.replace(old, new))
    )
    assert selftest("--device", "cpu", "--json") == 1
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert [check["ok"] for check in checks] == [False, True]
    assert problem in checks[0]["problem"]


def test_a_bad_name_or_device_is_refused_before_any_work(tmp_path, capsys):
    assert selftest("-o", tmp_path / "model.onnx") == 2
    assert selftest("--device", "tpu") == 2
    assert capsys.readouterr().err.count("\n") == 2


def test_a_fit_changes_the_estimates_and_not_the_trace():
    text = "x: f32[4, 300000] = Input()\nOutput(Softmax(x))"
    before = trace_of(text)
    estimate = estimate_of(list_kernels(before.graph_at()))
    rates = reference_rates()
    slower = replace(rates, launch_us=1000 + rates.launch_us)
    save_calibration(Calibration("a card", "2026-01-01T00:00:00Z", slower))
    after = trace_of(text)
    listings = list_kernels(after.graph_at())
    assert rules_applied(after) == rules_applied(before)
    assert estimate_of(listings) == pytest.approx(estimate + 1000 * len(listings))


@pytest.mark.parametrize(("old", "new"), [("{", ""), ("2.0", "0"), ('"bf16"', '"f32"'), ("2.0", '"2"')])
def test_a_damaged_fit_counts_as_none(old, new):
    save_calibration(Calibration("a card", "2026-01-01T00:00:00Z", reference_rates()))
    path = calibration.calibration_path()
    path.write_text(path.read_text().replace(old, new))
    assert load_calibration() is None
