"""Seeded damage to real files. Loading, tracing and running give a result or a GkError, and nothing else.

GKVIEWER_TEST_SEEDS sets how many.
"""

import os
import random
from contextlib import suppress

import onnx
import pytest

from gkviewer.api import GkError, load, optimize
from gkviewer.formats.gk.writer import to_text
from gkviewer.formats.mindspore.mindir_schema import model_class
from gkviewer.runtime import control_flow
from tests.support import CORPUS, run

SEEDS = int(os.environ.get("GKVIEWER_TEST_SEEDS", 12))
FILES = [
    "onnx/rnn_if_loop/model.onnx",
    "onnx/mlp_local_functions/model.onnx",
    "traps/outer_scope_names/model.onnx",
    "traps/random_twins/model.onnx",
    "mindspore/control_flow/model.mindir",
    "mindspore/adam_single_v1/model.mindir",
    "mindspore/dynamic_shape/model.mindir",
]
NUMBERS = [0, 1, 2, 3, 7, 8, 9, 10, 16, -1, -2, 100, 2**31 - 1, 2**40, -(2**63), 2**63 - 1]


def with_bytes_changed(path, pick):
    content = bytearray(path.read_bytes())
    for at in pick.sample(range(len(content)), pick.randint(1, 3)):
        content[at] = pick.choice([pick.randrange(256), pick.randrange(25), content[at] ^ 1])
    return content


def fields_of(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from fields_of(inner)


def with_fields_changed(path, pick):
    """Unlike most changes of a byte, these leave a file that protobuf still reads."""
    model = (onnx.ModelProto if path.suffix == ".onnx" else model_class()).FromString(path.read_bytes())
    for _ in range(pick.randint(1, 3)):
        fields = list(fields_of(model))
        message, field = pick.choice(fields)
        value, other = (
            getattr(message, field.name),
            getattr(pick.choice([m for m, f in fields if f is field]), field.name),
        )
        with suppress(ValueError, TypeError):  # a number that the field cannot hold
            if pick.random() < 0.15:
                message.ClearField(field.name)
            elif hasattr(value, "ListFields"):
                value.CopyFrom(type(other).FromString(other.SerializeToString()))
            elif hasattr(value, "append"):
                item = pick.choice(NUMBERS) if isinstance(other[0], int) else pick.choice(other)
                if pick.random() < 0.7:
                    del value[pick.randrange(len(value))]
                if pick.random() < 0.7:
                    value.insert(pick.randint(0, len(value)), item)
            else:
                setattr(message, field.name, pick.choice(NUMBERS) if isinstance(value, int | float) else other)
    return model.SerializeToString()


def opens(path):
    try:
        graph = load(path)
    except GkError:
        return False
    trace = optimize(graph)
    assert [record.failure for record in trace.passes if "Error" in (record.failure or "")] == []
    for step in (0, "last"):
        with suppress(GkError):
            to_text(trace.graph_at(step))
        with suppress(GkError):
            run(trace.graph_at(step))
    return True


@pytest.mark.parametrize("file", FILES)
def test_a_damaged_file_gives_a_result_or_a_message(file, monkeypatch, tmp_path):
    monkeypatch.setenv("GKVIEWER_MEMORY_GB", "1")
    monkeypatch.setattr(control_flow, "MAX_CALLS", 200)
    original, opened = CORPUS.parent / file, set()
    for seed in range(SEEDS):
        for damage in (with_bytes_changed, with_fields_changed):
            (path := tmp_path / f"{damage.__name__}_{seed}{original.suffix}").write_bytes(
                damage(original, random.Random(seed))
            )
            opened.add(opens(path))
    assert opened == {True, False}
