"""Whatever is wrong with a path, the user gets one message that names the file and the cause."""

import os
import random
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest

from gkviewer.api import GkError, load, optimize
from gkviewer.formats.gk.writer import to_text
from gkviewer.formats.loading import check, read
from gkviewer.formats.mindspore.mindir_schema import model_class
from gkviewer.runtime.listing import list_kernels
from tests.support import CORPUS, assert_results, model, run
from tests.support_random import RandomGraph

SEEDS = int(os.environ.get("GKVIEWER_TEST_SEEDS", 80))
TEXT = "x: f32[2] = Input()\n\ny = Mul(x, 2.0)  # doublé\nOutput(y)\n"


def refusal(path):
    with pytest.raises(GkError) as caught:
        load(path)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    return message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.gk", None, "no such file"),
        ("a.gk", b"", "empty"),
        ("a.mindir", b"", "empty"),
        ("a.png", b"\x89PNG", ".png is not a graph format"),
        ("a", b"x", "no extension"),
        ("a.mindir", TEXT.encode(), "not a MindIR file"),
        ("a.mindir", b"PK\x03\x04" * 9, "not a MindIR file"),
        ("a.gk", b"\x89PNG\r\n", "not UTF-8"),
        ("a.gk", TEXT.encode("utf-16"), "not UTF-8"),
        ("a.gk", b"x\0y", "not .gk text"),
        ("a.gk", b"\n\n", "no Output"),
        ("a.gk", b"<html></html>", "line 1: this is not .gk text"),
    ],
)
def test_a_file_that_is_not_a_graph(name, content, cause, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


def test_a_folder_or_a_path_through_a_file(tmp_path):
    assert "a folder" in refusal(tmp_path)
    assert "cannot be read" in refusal(model("arith") / "a.gk")
    assert "no such file" in refusal(tmp_path / "a\0.gk")


@pytest.mark.parametrize("case", ["adam_single", "adam_single_v1"])
def test_a_truncated_export_is_refused_unless_the_whole_graph_is_there(case, tmp_path):
    content, path, whole = model(case).read_bytes(), tmp_path / "cut.mindir", to_text(load(model(case)))
    for length in [*range(1, 64), *range(64, len(content), 37), *range(len(content) - 64, len(content))]:
        path.write_bytes(content[:length])
        with suppress(GkError):
            assert to_text(load(path)) == whole
            continue
        assert re.search("cut short|not a MindIR file", refusal(path)), length


def test_truncated_text_is_refused(tmp_path):
    for length in range(1, len(TEXT.encode()) - 1):
        (tmp_path / "cut.gk").write_bytes(TEXT.encode()[:length])
        assert refusal(tmp_path / "cut.gk")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("crlf.gk", TEXT.replace("\n", "\r\n")),
        ("bom.gk", "\ufeff" + TEXT),
        ("blank.gk", f"\n  \n{TEXT}\n\n"),
        ("UPPER.GK", TEXT.rstrip()),
        ("modèle à 2 étapes.gk", TEXT),
    ],
)
def test_text_from_any_editor_opens(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert_results(run(load(str(tmp_path / name)), inputs={"x": [1, 2]}), {"out/y": [2, 4]})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda path: path.unlink(), "missing"), (lambda path: path.write_bytes(b"1234"), "too short")],
)
def test_a_graph_opens_without_its_external_weights_but_cannot_run(damage, cause, tmp_path):
    folder = shutil.copytree(CORPUS / "external_data", tmp_path / "é")
    damage(folder / "model_variables" / "data_0")
    trace = optimize(load(folder / "model.mindir"))
    with pytest.raises(GkError, match=f"data_0.* {cause}"):
        run(trace.graph_at())


def test_weights_that_changed_since_opening_are_not_used(tmp_path):
    folder = shutil.copytree(CORPUS / "external_data", tmp_path / "copy")
    graph = load(folder / "model.mindir")
    os.utime(folder / "model_variables" / "data_0", (0, 0))
    with pytest.raises(GkError, match="has changed since it was opened"):
        run(graph)


def test_external_weights_must_lie_in_the_models_folder(tmp_path):
    content = model("external_data").read_bytes().replace(b"model_variables/", b"../../variables/")
    (tmp_path / "model.mindir").write_bytes(content)
    assert "outside the model's folder" in refusal(tmp_path / "model.mindir")


def survives(path):
    """Whether the file opens. What opens must trace, and then lower and run or else say why not."""
    try:
        graph = load(path)
    except GkError as error:
        assert str(error).startswith(f"{path}: ")
        return False
    trace = optimize(graph)
    assert not [problem for problem in trace.problems if "Error" in problem]
    with suppress(GkError):
        to_text(trace.graph_at())
        if sum(listing.bytes_moved for listing in list_kernels(trace.graph_at())) < 10**7:
            run(trace.graph_at())
    return True


@pytest.mark.parametrize("case", ["adam_single", "layernorm_softmax_v1", "dynamic_shape", "control_flow"])
def test_a_damaged_export_gives_a_graph_or_a_message(case, tmp_path):
    original, opened = model(case).read_bytes(), []
    for seed in range(SEEDS):
        pick, content = random.Random(seed), bytearray(original)
        for at in pick.sample(range(len(content)), pick.randint(1, 3)):
            content[at] = pick.choice([pick.randrange(256), pick.randrange(25), content[at] ^ 1])
        (path := tmp_path / f"{seed}.mindir").write_bytes(content)
        opened.append(survives(path))
    assert set(opened) == {True, False}


WORDS = """0 -1 7 1.5 1e999 nan True None 'a' [] [0] [[0]] [None] [-1,-1] [1.0] () u f32 bool i8 99999999999999999999
    Opaque Call Switch Load Assign MakeTuple TupleGetItem Depend UpdateState Token Const Literal Function Input Output
    Parameter AddN Select Cast Flatten Squeeze ExpandDims BiasAdd kernel name names unknown token""".split()  # noqa: SIM905


def test_damaged_text_gives_a_graph_or_a_message(tmp_path):
    opened = []
    for seed in range(SEEDS * 4):
        pick = random.Random(seed)
        parts = re.findall(r"\[[-\d, ]*\]|[-\w.]+|\W", RandomGraph(seed, actions=4).text)
        words = [at for at, part in enumerate(parts) if len(part) > 1 or part.isalnum()]
        for at in pick.sample(words, pick.randint(1, 2)):
            alike = [word for word in (*WORDS, *parts) if word[0].isupper() == parts[at][0].isupper()]
            parts[at] = pick.choice([word for word in alike if len(word) > 1 or word.isalnum()])
        (path := tmp_path / f"{seed}.gk").write_text("".join(parts))
        opened.append(survives(path))
    assert set(opened) == {True, False}


@pytest.mark.parametrize(("items", "cause"), [("{0}", "nested more than 32"), ("{0}, {0}", "1,000,000 items")])
def test_tuples_that_nest_or_double_without_bound(items, cause, tmp_path):
    lines = [f"x{depth + 1} = MakeTuple({items.format(f'x{depth}')})" for depth in range(2000)]
    (tmp_path / "a.gk").write_text("\n".join(["x0: f32[2] = Input()", *lines, "Output(x2000)"]))
    assert cause in refusal(tmp_path / "a.gk")


@pytest.mark.parametrize(("name", "cause"), [(b"", "has no name"), (None, "is defined twice")])
def test_a_function_needs_a_name_of_its_own(name, cause, tmp_path):
    proto = model_class().FromString(model("control_flow").read_bytes())
    proto.functions[0].name = proto.functions[1].name if name is None else name
    (tmp_path / "a.mindir").write_bytes(proto.SerializeToString())
    assert cause in refusal(tmp_path / "a.mindir")


def test_a_chain_20000_deep_loads_traces_and_runs(tmp_path):
    lines = [f"x{depth + 1} = Neg(x{depth})" for depth in range(20_000)]
    (tmp_path / "deep.gk").write_text("\n".join(["x0: f32[2] = Input()", *lines, "Output(x20000)"]))
    trace = optimize(load(tmp_path / "deep.gk"))
    assert trace.problems == []
    assert trace.steps[-1].kernels < 400
    np.testing.assert_array_equal(run(trace.graph_at(), inputs={"x0": [1, 2]})["out/x20000"], [1, 2])


def test_reading_leaves_the_faults_to_the_check(tmp_path):
    path = tmp_path / "a.gk"
    path.write_text("p: f32[2] = Parameter()\nOutput(Assign(Neg(p), 1, Token()))")
    graph = read(path)
    with pytest.raises(GkError) as caught:
        check(graph)
    assert str(caught.value) == refusal(path)
