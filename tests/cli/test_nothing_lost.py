"""No command replaces a file that it was not given, or that it reads, and every failure exits with 2."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from gkviewer.cli import commands, printing
from gkviewer.cli.main import main
from gkviewer.formats.gk import file as gk_file
from gkviewer.formats.gk import reader as gk_reader
from gkviewer.formats.loading import load

SMALL = "a: f32[4] = Input()\nb = Mul(a, 1.0)\nOutput(Neg(b))\n"
WEIGHT = np.random.default_rng(0).normal(size=(130, 130)).astype(np.float32)
NUMPY = ("--device", "numpy")


@pytest.fixture
def gkviewer(capsys, tmp_path, monkeypatch, qapp):
    """Runs a command beside small.gk, other.gk, and model.onnx, whose weights are in model.data and unused.data."""
    monkeypatch.chdir(tmp_path)
    Path("small.gk").write_text(SMALL)
    Path("other.gk").write_text(SMALL.replace("Neg", "Exp"))
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[2, 130] x) => (float[2, 130] y) { y = MatMul(x, w) }'
    )
    for name, location in (("w", "model.data"), ("unused", "unused.data")):
        tensor = onnx.numpy_helper.from_array(WEIGHT, name)
        onnx.external_data_helper.set_external_data(tensor, location)
        model.graph.initializer.append(tensor)
    onnx.save(model, "model.onnx")

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return err if status == 2 else out

    return call


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(gkviewer, *arguments):
    """The one line that a command fails with, having changed no file."""
    before = contents()
    (message,) = gkviewer(*arguments, status=2).splitlines()
    assert contents() == before
    return message


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("source", "command"),
    [
        ("model.data", "run model.onnx -o link.npz"),
        ("unused.data", "run model.onnx -o link.npz"),
        ("model.data", "compare small.gk model.onnx --csv link.csv"),
        ("model.data", "shot model.onnx -o link.png"),
        ("rules.py", "run small.gk --rules rules.py -o link.npz"),
        ("in.npy", "run small.gk --inputs in.npy -o link.npy"),
        ("in.npz", "export small.gk --inputs in.npz -o link.dot"),
        ("in.npz", "selftest --inputs in.npz -o link.json"),
        ("in.npz", "bisect small.gk --inputs in.npz --reproducer link.gk"),
        ("dumps/a.ir", "run dumps -o link.npz"),
    ],
)
def test_what_the_work_is_read_from_is_never_replaced(gkviewer, source, command, link):
    Path("dumps").mkdir()
    Path(source).touch()
    link(source, command.split()[-1])
    assert "in use" in refusal(gkviewer, *command.split())


def test_results_replace_earlier_results_under_any_name_but_no_other_kind_of_file(gkviewer):
    gkviewer("export", "small.gk", "-o", "work.gkv")
    for name in ("model.onnx", "model.data", "other.gk", "work.gkv"):
        assert "is no .npz" in refusal(gkviewer, "run", "small.gk", "-o", name)
    Path("results").touch()
    for _ in range(2):
        gkviewer("run", "small.gk", "-o", "results", *NUMPY)


def test_a_write_protected_file_stays(gkviewer):
    Path("out.npz").write_text("mine")
    Path("out.npz").chmod(0o444)
    assert "write-protected" in refusal(gkviewer, "run", "small.gk", "-o", "out.npz")


@pytest.mark.parametrize(
    ("side_file", "command", "status"),
    [
        ("mine.npz", "bisect small.gk other.gk --device numpy --reproducer mine.gk", 1),
        ("mine-after.gk", "bisect small.gk other.gk --device numpy --reproducer mine.gk", 1),
        ("w.weights.bin", "export model.onnx --weights -o w.gk", 0),
        ("w.weights.npz", "export model.onnx --weights -o w.py", 0),
        ("0-as-loaded.png", "shot small.gk --steps 0 -o .", 0),
        ("0-as-loaded.svg", "shot small.gk --steps 0 --format svg -o .", 0),
        ("0-as-loaded.pdf", "shot small.gk --steps 0 --format pdf -o .", 0),
    ],
)
def test_a_side_file_replaces_only_its_own_earlier_self(gkviewer, side_file, command, status):
    gkviewer(*command.split(), status=status)
    first = Path(side_file).stat().st_ino
    gkviewer(*command.split(), status=status)
    assert Path(side_file).stat().st_ino != first
    with open(side_file, "wb") as file:
        np.savez(file, **{"in/a": np.ones(4, np.float32)})
    assert f"{side_file}: this file would be overwritten" in refusal(gkviewer, *command.split())


def test_a_reproducer_from_before_the_marks_is_replaced(gkviewer):
    np.savez("mine.npz", **{"in/a": np.zeros(4, np.float32)})
    Path("mine.gk").write_text('a: f32[4] = Input()\nneg_3: f32[4] = Neg(a, name="")\nOutput(neg_3, names=["neg_3"])\n')
    gkviewer("bisect", "small.gk", "other.gk", *NUMPY, "--reproducer", "mine.gk", status=1)
    with np.load("mine.npz") as arrays:
        assert any(array.any() for array in arrays.values())


def test_with_no_display_an_unrelated_picture_stays(gkviewer, monkeypatch):
    monkeypatch.setattr(commands, "has_display", lambda: False)
    monkeypatch.setattr("gkviewer.cli.main.has_display", lambda: False)
    Image.new("RGBA", (4, 4)).save("gkviewer.png")
    assert "gkviewer.png: this file would be overwritten" in refusal(gkviewer, "small.gk")


def weights_of(path):
    return [node.attrs["value"] for node in load(path) if node.op == "Const"]


def test_large_weights_lie_beside_the_text_and_move_with_it(gkviewer):
    gkviewer("export", "model.onnx", "--weights", "-o", "w.gk")
    assert Path("w.gk").stat().st_size < 1000
    assert "in use" in refusal(gkviewer, "run", "w.gk", "-o", "w.weights.bin")
    Path("moved").mkdir()
    for name in ("w.gk", "w.weights.bin"):
        Path(name).rename(Path("moved", name))
    weight = weights_of("moved/w.gk")[0]
    assert weight.in_file
    np.testing.assert_array_equal(weight.array(), WEIGHT)


def test_the_weights_of_a_renamed_export_are_not_replaced_by_the_next(gkviewer):
    export = ("export", "model.onnx", "--weights", "-o")
    for name in ("other.gk", "w.gk", "w.gk"):
        gkviewer(*export, name)
    Path("w.gk").rename("kept.gk")
    assert "kept.gk needs it" in refusal(gkviewer, *export, "w.gk")
    np.testing.assert_array_equal(weights_of("kept.gk")[0].array(), WEIGHT)
    Path("kept.gk").unlink()
    gkviewer(*export, "w.gk")


def test_wrong_missing_or_distant_weights_are_named(gkviewer):
    gkviewer("export", "model.onnx", "--weights", "-o", "w.gk")
    run = ("run", "w.gk", *NUMPY, "-o", "out.npz")
    Path("w.weights.bin").write_bytes(bytes(2 * WEIGHT.nbytes))
    assert "does not hold the weights" in refusal(gkviewer, *run)
    Path("w.weights.bin").unlink()
    assert "are missing" in refusal(gkviewer, *run)
    Path("w.gk").write_text(Path("w.gk").read_text().replace("w.weights.bin", "../w.weights.bin"))
    assert "plain name" in refusal(gkviewer, *run)


def test_many_small_weights_do_not_swell_the_text(gkviewer, monkeypatch):
    monkeypatch.setattr(gk_file, "_MOST_INLINE", 150)
    values = list(map(float, range(100)))
    Path("two.gk").write_text(f"a = Const({values})\nb = Const({values[::-1]})\nOutput(a, b)")
    gkviewer("export", "two.gk", "--step", "0", "-o", "w.gk")
    assert Path("w.gk").read_text().count("Stored") == 1
    assert [weight.array().tolist() for weight in weights_of("w.gk")] == [values, values[::-1]]


def test_the_limit_on_text_spares_inline_weights_and_is_never_written_past(gkviewer, monkeypatch):
    Path("old.gk").write_text(f"w: f32[130, 130] = Const({WEIGHT.tolist()}, name='w')\nOutput(w)\n")
    monkeypatch.setattr(gk_reader, "MAX_BYTES", 100)
    np.testing.assert_array_equal(weights_of("old.gk")[0].array(), WEIGHT)
    assert "would not open again" in refusal(gkviewer, "export", "model.onnx", "--weights", "-o", "w.gk")


@pytest.mark.parametrize("error", [KeyError("x"), EOFError("x"), BrokenPipeError("x")])
def test_an_internal_error_is_one_line_and_status_2(gkviewer, monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(printing, "print_info", fail)
    assert type(error).__name__ in refusal(gkviewer, "info", "small.gk")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
@pytest.mark.parametrize("is_pipe", [False, True])
def test_output_that_cannot_be_written_is_one_line_and_status_2(is_pipe):
    if is_pipe:
        reader, output = os.pipe()
        os.close(reader)
    else:
        output = os.open("/dev/full", os.O_WRONLY)
    command = [sys.executable, "-m", "gkviewer", "--help" if is_pipe else "--version"]
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, check=False)
    os.close(output)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "standard output cannot be written" in message
