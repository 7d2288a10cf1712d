import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gkviewer.cli.main import main
from tests.support import model

CASES = Path(__file__).parents[1] / "data" / "mindspore"
MODEL = CASES / "mlp_train_adam" / "model.mindir"
WIDENED = "x: f32[3] = Input()\nzeros: f32[2, 3] = Const(0)\ny = Add(x, zeros)\nOutput(y)\n"


@pytest.fixture
def gkviewer(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return err if status == 2 else json.loads(out) if "--json" in arguments else out

    return call


def headless(*arguments, folder):
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    command = [sys.executable, "-m", "gkviewer", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)


def png_size(path):
    return struct.unpack(">II", path.read_bytes()[16:24])


def test_info_counts_the_files_own_operators(gkviewer):
    info = gkviewer("info", MODEL, "--json")
    assert (info["format"], info["nodes"], info["unsupported"]) == ("mindir", 184, [])
    assert (info["ops"]["RealDiv"], info["ops"]["Div"], sum(info["ops"].values())) == (1, 6, 184)
    assert "x: f32[12, 20]" in gkviewer("info", MODEL)


def test_info_warns_of_missing_weights(gkviewer, tmp_path):
    (tmp_path / "alone.mindir").write_bytes((CASES / "external_data" / "model.mindir").read_bytes())
    assert gkviewer("info", tmp_path / "alone.mindir", "--json")["warnings"] == [
        "the external data of 4 weights is missing"
    ]


def test_trace_reports_each_pass(gkviewer):
    trace = gkviewer("trace", MODEL, "--json")
    passes = {entry["name"]: entry for entry in trace["passes"]}
    assert trace["steps"] == sum(entry["rewrites"] for entry in passes.values())
    assert passes["adam-fusion"]["rules"] == {"adam": 3, "adam-weight-decay": 3}
    assert passes["adam-fusion"]["ops"]["FusedAdam"] == 3
    assert passes["split"]["kernels"] == 21
    assert "adam-weight-decay 3" in gkviewer("trace", MODEL)


def test_options_choose_the_passes_wherever_they_stand(gkviewer):
    def names(*arguments):
        return [entry["name"] for entry in gkviewer(*arguments)["passes"]]

    assert names("--json", "--passes", "cluster, cse", "trace", MODEL, "--with", "split") == ["cse", "cluster", "split"]
    assert "cse" not in names("trace", MODEL, "--without", "cse", "--json")
    declined = [gkviewer("trace", CASES / "arith" / "model.mindir", "--json", *flag) for flag in ([], ["--fast-math"])]
    assert [sum(entry["declined"] for entry in trace["passes"]) for trace in declined] == [3, 0]


@pytest.mark.parametrize("step", ["0", "3", "adam-fusion", "last"])
def test_run_gives_mindspores_numbers(gkviewer, tmp_path, step):
    expected = MODEL.with_name("expected.npz")
    gkviewer("run", MODEL, "--inputs", expected, "--step", step, "-o", tmp_path / "out.npz")
    with np.load(expected) as want, np.load(tmp_path / "out.npz") as got:
        assert set(got) == {key for key in want if not key.startswith("in/")}
        for key in got:
            np.testing.assert_allclose(got[key], want[key], rtol=1e-4, atol=1e-5)


def test_compare_names_its_device_and_sizes(gkviewer):
    result = gkviewer("compare", MODEL, "--device", "numpy", "--before", "adam-fusion", "--json")
    assert (result["device"], result["verdict"], len(result["outputs"])) == ("numpy", "identical", 19)
    assert (result["before"]["kernels"], result["after"]["kernels"]) == (28, 15)
    assert result["after"]["time_us"] > 0
    dynamic = CASES / "dynamic_shape" / "model.mindir"
    assert "Sizes picked: x_0=8" in gkviewer("compare", dynamic)
    assert "f32[5, 10]" in gkviewer("compare", dynamic, "--dim", "x_0=5")


def test_given_inputs_bind_the_sizes_before_the_passes(gkviewer):
    case = CASES / "dynamic_shape"
    unbound, bound = (
        {each["name"]: each for each in gkviewer("trace", case / "model.mindir", "--json", *flags)["passes"]}["split"]
        for flags in ([], ["--inputs", case / "expected.npz"])
    )
    assert (unbound["declined"], unbound["rewrites"], bound["declined"], bound["rewrites"]) == (1, 0, 0, 1)


def test_compare_exits_with_1_on_a_miscompile(gkviewer, tmp_path):
    (tmp_path / "widened.gk").write_text(WIDENED)
    assert "Verdict: identical" in gkviewer("compare", tmp_path / "widened.gk")
    assert "Verdict: different" in gkviewer("compare", tmp_path / "widened.gk", "--unguard", "keeps-shape", status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["info", "absent.mindir"], "absent.mindir: there is no such file"),
        (["trace", "empty.gk"], "empty.gk: the file is empty"),
        (["compare", "cut.mindir"], "cut.mindir: this MindIR file is cut short"),
        (["shot", "text.mindir", "-o", "x.png"], "text.mindir: this is not a MindIR file"),
        (["trace", MODEL, "--without", "adam"], "there is no pass 'adam'"),
        (["trace", MODEL, "--unguard", "keep-shape"], "did you mean 'keeps-shape'"),
        (["trace", MODEL, "--dim", "batch"], "--dim takes NAME=SIZE"),
        (["run", MODEL, "--step", "999", "-o", "x.npz"], "there is no step 999"),
        (["run", MODEL, "-o", "absent/x.npz"], "cannot be written"),
        (["run", MODEL, "--inputs", "text.mindir", "-o", "x.npz"], "text.mindir: this is not an .npz or .npy file"),
        (["compare", MODEL, "--device", "tpu"], "there is no device 'tpu'"),
        (["comprae", MODEL], "did you mean 'compare'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(gkviewer, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name, content in {"empty.gk": b"", "cut.mindir": MODEL.read_bytes()[:5000], "text.mindir": b"hello"}.items():
        Path(name).write_bytes(content)
    (message,) = gkviewer(*arguments, status=2).splitlines()
    assert cause in message
    assert len(list(tmp_path.iterdir())) == 3


def test_shot_needs_no_display(tmp_path):
    headless("shot", MODEL, "--step", "1", "-o", "one.png", folder=tmp_path)
    headless("shot", MODEL, "--step", "1", "--view", "side-by-side", "-o", "two.png", folder=tmp_path)
    headless("shot", MODEL, "--step", "1", "--window", "--theme", "dark", "-o", "window.svg", folder=tmp_path)
    assert png_size(tmp_path / "two.png")[0] > png_size(tmp_path / "one.png")[0] > 1000
    assert all(text in (tmp_path / "window.svg").read_text() for text in ("FusedAdamWeightDecay", "Compare"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_it_says_so_compares_and_writes_a_picture(tmp_path):
    done = headless(folder=tmp_path)
    assert "there is no display" in done.stderr
    assert "Verdict: " in done.stdout
    assert png_size(tmp_path / "gkviewer.png") == (3000, 1900)


def test_doctor_tries_each_part(gkviewer):
    checks = {check["name"]: check for check in gkviewer("doctor", "--json")["checks"]}
    assert all(checks[name]["ok"] for name in ("Graphviz", "pictures", "device numpy"))
    assert checks["device gpu"]["detail"]


def test_why_names_the_guard_and_the_node(gkviewer):
    path = CASES / "adam_fp16" / "model.mindir"
    (reason,) = gkviewer("why", path, "--pass", "adam-fusion", "--json")["reasons"]
    assert [reason[key] for key in ("node", "rule", "guard")] == ["w", "adam", "fp32-only"]
    assert gkviewer("why", path, "--pass", "adam-fusion", "--node", "w", "--json")["reasons"] == [reason]
    assert "the weight is fp16; FusedAdam needs fp32" in gkviewer("why", path)
    assert "Nothing was declined" in gkviewer("why", path, "--pass", "cse")
    assert "there is no node 'nobody'" in gkviewer("why", path, "--node", "nobody", status=2)


def test_why_gives_a_reason_once_for_all_layers_but_keeps_other_values_apart(gkviewer, tmp_path):
    lines = ["a_0: f32[4, 4] = Input()", "w: f32[4, 4] = Input()"]
    for n in range(1, 4):
        lines += [f"e_{n} = Exp(a_{n - 1})", f"m_{n} = MatMul(e_{n}, w)", f"a_{n} = Add(e_{n}, m_{n})"]
    lines += ["p = Add(a_3, 1e-12)", "q = Add(a_3, 1e-13)", "Output(p, q)"]
    (path := tmp_path / "layers.gk").write_text("\n".join(lines))
    printed = gkviewer("why", path)
    assert printed.count("lies between") == 1
    assert "a_1 and 2 more: m_1 lies between" in printed
    assert "is 1e-12, not 0" in printed
    assert "is 1e-13, not 0" in printed


def test_a_declined_broadcast_is_different_once_its_guard_is_off(gkviewer):
    path = CASES.parent / "traps" / "broadcast_identity" / "model.onnx"
    reasons = gkviewer("why", path, "--pass", "arithmetic-simplify", "--json")["reasons"]
    assert {reason["guard"] for reason in reasons} == {"keeps-shape"}
    result = gkviewer("compare", path, "--unguard", "keeps-shape", "--json", status=1)
    assert (result["verdict"], result["blame"]) == (
        "different",
        {"step": 1, "rule": "add-zero", "guards": ["keeps-shape"]},
    )


def test_each_rank_takes_its_own_inputs_from_the_file(gkviewer, tmp_path):
    (path := tmp_path / "mean.gk").write_text(
        "x: f32[n] = Input()\nz: f32[n] = Input()\ny = Add(Mul(AllReduce(x), 0.5), z)\nOutput(y)"
    )
    np.savez(tmp_path / "in.npz", **{"x": [1], "in/x@1": [3], "z": [10]})
    options = "--ranks", 2, "--replicated", "z", "--inputs", tmp_path / "in.npz"
    gkviewer("run", path, *options, "-o", tmp_path / "out.npz")
    assert {key: list(value) for key, value in np.load(tmp_path / "out.npz").items()} == {
        "out/y": [12],
        "out/y@1": [12],
    }
    assert gkviewer("compare", path, *options, "--json")["ranks"] == 2


def test_diff_compare_and_bisect_take_two_graphs(gkviewer):
    first = CASES.parent / "onnx" / "resnet_block_training" / "model.onnx"
    second = CASES.parent / "diff" / "resnet_block_by_onnxscript.onnx"
    assert gkviewer("diff", first, first, "--json")["changes"] == []
    assert gkviewer("diff", first, second, "--json")["removed"] >= 3
    assert gkviewer("compare", first, second, "--device", "numpy", "--json", status=1)["verdict"] == "different"
    assert gkviewer("bisect", first, second, "--json", status=1)["step"] == 1
    assert "do not apply" in gkviewer("diff", first, second, "--fast-math", status=2)


def test_bisect_gives_nulls_for_a_sound_trace_and_never_overwrites_its_inputs(gkviewer, tmp_path):
    (tmp_path / "a.gk").write_text(WIDENED)
    found = gkviewer("bisect", tmp_path / "a.gk", "--device", "numpy", "--json")
    assert [found[key] for key in ("step", "pass", "rule")] == [None] * 3
    assert "in use" in gkviewer("bisect", tmp_path / "a.gk", "--reproducer", tmp_path / "a.gk", status=2)


def test_trace_of_a_folder_has_a_pass_for_each_dump(gkviewer):
    folder = CASES.parent / "diff" / "arith_dump"
    files = [record["file"] for record in gkviewer("trace", folder, "--json")["passes"]]
    assert files == sorted((path.name for path in folder.glob("*.ir")), key=lambda name: name[-7:])


def test_a_folder_runs_at_any_dump_and_refuses_a_size_that_none_has(gkviewer, tmp_path):
    folder = CASES.parent / "diff" / "arith_dump"
    assert gkviewer("run", folder, "--step", "validate", "--device", "numpy", "-o", tmp_path / "o.npz", "--json")[
        "outputs"
    ]
    assert "no symbolic dimension 'n'" in gkviewer("trace", folder, "--dim", "n=3", status=2)


def test_results_written_to_the_file_of_inputs_join_them(gkviewer, tmp_path):
    (tmp_path / "a.gk").write_text(WIDENED)
    np.savez(tmp_path / "values.npz", x=[1, 2, 3])
    for _ in range(2):
        gkviewer(
            "run",
            tmp_path / "a.gk",
            "--device",
            "numpy",
            "--inputs",
            tmp_path / "values.npz",
            "-o",
            tmp_path / "values.npz",
        )
    assert {key: array.shape for key, array in np.load(tmp_path / "values.npz").items()} == {
        "in/x": (3,),
        "out/y": (2, 3),
    }


def test_saved_work_is_not_overwritten_by_a_comparison_of_itself_nor_given_other_sizes(gkviewer, tmp_path):
    (tmp_path / "a.gk").write_text(WIDENED)
    saved = tmp_path / "run.gkv"
    gkviewer("compare", tmp_path / "a.gk", "--device", "numpy", "--save", saved)
    assert "in use" in gkviewer("compare", saved, "--save", saved, status=2)
    assert "keeps the sizes" in gkviewer("compare", saved, "--dim", "n=2", status=2)


def test_verbose_logs_on_stderr_and_leaves_the_output_alone(tmp_path):
    quiet = headless("trace", model("arith"), "--json", folder=tmp_path)
    verbose = headless("trace", model("arith"), "--json", "--verbose", folder=tmp_path)
    assert (quiet.stderr, verbose.stdout) == ("", quiet.stdout)
    assert "gkviewer.passes.pipeline: pass arithmetic-simplify took" in verbose.stderr
