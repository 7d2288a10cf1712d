"""Follows each recipe of docs/extending.md to the letter, in a copy of the source, and tries what it adds."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[1]
X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)


def apply_block(checkout, language, block):
    first, *lines = block.splitlines(keepends=True)
    action, name = first.strip().rsplit(" ", 1)
    path = checkout / name
    if language == "diff":
        old = "".join(line[1:] for line in lines if line.startswith(" "))
        text = path.read_text(encoding="utf-8")
        assert text.count(old) == 1, f"{name} has changed under its recipe"
        path.write_text(text.replace(old, "".join(line[1:] for line in lines)), encoding="utf-8")
    else:
        assert action == ("# Add to" if path.exists() else "# New file")
        with path.open("a", encoding="utf-8") as file:
            file.write(("\n\n" if action == "# Add to" else "") + "".join(lines))


class Checkout:
    def __init__(self, folder):
        self.folder = folder

    def python(self, *arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        command = [sys.executable, *map(str, arguments)]
        ran = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stderr
        return ran.stderr if status == 2 else ran.stdout

    def gkviewer(self, *arguments, status=0):
        printed = self.python("-m", "gkviewer", *arguments, "--json", status=status)
        return printed if status == 2 else json.loads(printed)

    def run(self, path, device, **inputs):
        np.savez(path.with_suffix(".npz"), **inputs)
        results = path.with_name("results.npz")
        self.gkviewer("run", path, "--device", device, "--inputs", path.with_suffix(".npz"), "-o", results)
        return dict(np.load(results))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for part in ("gkviewer", "resources", "docs"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("images"))
    (folder / "gkviewer" / "resources").symlink_to(folder / "resources")  # as an installation places them
    (folder / "scripts").mkdir()
    for script in ("operator_table.py", "pass_pages.py", "pass_notes.md"):
        shutil.copy(ROOT / "scripts" / script, folder / "scripts")
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```\n", page, re.DOTALL):
        apply_block(folder, language, block)
    return Checkout(folder)


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def onnx_file(path, body):
    header = '<ir_version: 9, opset_import: ["": 18, "com.example": 1]> g (float[4, 6] x) => (float[4, 6] y)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), path)
    return path


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_each_kind_of_operator_runs(checkout, device, tmp_path):
    text = "x: f32[4, 6] = Input()\ny = Neg(Variance(SignedSquare(Bend(x, slope=0.25)), axis=0))\nOutput(y)"
    bent = np.tanh(X) + X / 4
    results = checkout.run(written(tmp_path / "model.gk", text), device, x=X)
    np.testing.assert_allclose(results["out/y"], -np.var(bent * abs(bent), 0), 1e-5, 1e-6)


def test_the_new_operators_fuse_but_for_the_one_on_the_host(checkout, tmp_path):
    path = written(tmp_path / "model.gk", "x: f32[4, 6] = Input()\nOutput(Variance(SignedSquare(Bend(x))))")
    comparison = checkout.gkviewer("compare", path, "--device", "numpy")
    assert (comparison["before"]["kernels"], comparison["after"]["kernels"]) == (3, 2)


def test_the_onnx_converter(checkout, tmp_path):
    path = onnx_file(tmp_path / "model.onnx", "y = com.example.ScaledBend<slope=2.0>(x, x)")
    np.testing.assert_allclose(checkout.run(path, "numpy", x=X)["out/y"], (np.tanh(X) + 2 * X) * X, 1e-5)


def test_the_mindspore_primitive(checkout, tmp_path):
    dump = (ROOT / "tests" / "data" / "mindspore_dumps" / "layernorm_softmax_v1_splitter.ir").read_text("utf-8")
    facts = checkout.gkviewer("info", written(tmp_path / "model.ir", dump.replace("= Exp(", "= Bend(")))
    assert (facts["ops"]["Bend"], facts["unsupported"]) == (1, [])


def test_the_rule_and_the_pass_apply_and_keep_the_numbers(checkout, tmp_path):
    text = "x: f32[8] = Input()\ny = Neg(Neg(x))\nOutput(Add(Tanh(y), Mul(y, 0.5)))"
    path = written(tmp_path / "model.gk", text)
    rules = {each["name"]: each["rules"] for each in checkout.gkviewer("trace", path)["passes"]}
    assert (rules["fuse-bend"], rules["arithmetic-simplify"]) == ({"bend": 1}, {"double-negation": 1})
    assert checkout.gkviewer("compare", path, "--device", "numpy")["verdict"] != "different"


def test_the_generated_pages_take_them_in(checkout):
    checkout.python("scripts/operator_table.py")
    checkout.python("scripts/pass_pages.py")
    operators, passes = ((checkout.folder / "docs" / name).read_text("utf-8") for name in ("operators.md", "passes.md"))
    assert all(f"`{name}`" in operators for name in ("Bend", "SignedSquare", "Variance", "com.example.ScaledBend"))
    assert all(f"`{name}`" in passes for name in ("fuse-bend", "double-negation"))


def test_the_backend_is_compared_and_timed_but_lists_no_launches(checkout):
    comparison = checkout.gkviewer("compare", "resources/examples/bend.gk", "--device", "tiny")
    assert (comparison["device"], comparison["verdict"]) == ("tiny", "identical")
    assert (comparison["after"]["kernels"], comparison["after"]["time_us"] > 0) == (None, True)


def test_the_backend_runs_and_bisects_an_operator_that_we_lack(checkout, tmp_path):
    right = onnx_file(tmp_path / "right.onnx", "root = com.example.CubeRoot(x)  y = Add(root, x)")
    wrong = onnx_file(tmp_path / "wrong.onnx", "root = com.example.CubeRoot(x)  y = Mul(root, x)")
    np.testing.assert_allclose(checkout.run(right, "tiny", x=X)["out/y"], np.cbrt(X) + X)
    assert checkout.gkviewer("bisect", right, wrong, "--device", "tiny", status=1)["step"] == 1
    assert "no implementation of com.example.CubeRoot" in checkout.gkviewer("compare", right, status=2)


def test_the_backend_is_not_given_what_it_does_not_support(checkout, tmp_path):
    path = written(tmp_path / "model.gk", "x: f32[8] = Input()\nOutput(Exp(x))")
    assert "does not support Exp" in checkout.gkviewer("compare", path, "--device", "tiny", status=2)


def test_the_format_and_the_export(checkout, tmp_path):
    (tmp_path / "model.gkz").write_bytes(gzip.compress((checkout.folder / "resources/examples/bend.gk").read_bytes()))
    checkout.gkviewer("export", tmp_path / "model.gkz", "-o", tmp_path / "model.steps")
    assert (tmp_path / "model.steps").read_text().startswith("bend\n")


def test_the_menus_have_the_command_the_example_and_the_device(checkout):
    script = """
from gkviewer.gui.headless.screenshot import window_screenshots
import gkviewer
with window_screenshots(gkviewer.open("resources/examples/bend.gk").trace) as screenshots:
    print(*screenshots.window.commands.commands, sep="\\n")
"""
    assert {"export.steps", "example A written-out Bend", "device-tiny"} <= set(
        checkout.python("-c", script).split("\n")
    )
