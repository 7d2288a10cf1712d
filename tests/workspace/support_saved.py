"""Comparing saved work with what it came from, and altering a saved file."""

import json
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.workspace.gkv import load_work, save_work

VERSION_1 = Path(__file__).parents[1] / "data" / "saved" / "version_1.gkv"
EVERY_FIELD = VERSION_1.with_name("every_field.gkv")
SHARED = Path(__file__).parents[3] / "shared" / "corpus"


def reopened(work, folder, with_weights=False):
    save_work(work, folder / "run.gkv", with_weights)
    return load_work(folder / "run.gkv")


def assert_same_value(ours, theirs):
    assert type(theirs) is type(ours.item() if isinstance(ours, np.generic) else ours)
    if isinstance(ours, Tensor):
        assert ours.type == theirs.type
        if theirs.is_available:
            assert ours.uniform is not None or ours.array().tobytes() == theirs.array().tobytes()
            assert ours.in_file or repr(ours.uniform) == repr(theirs.uniform)
        else:
            assert ours.type.nbytes > 4096 or not ours.is_available
    elif isinstance(ours, tuple | list | dict):
        for pair in zip(*(each.items() if isinstance(each, dict) else each for each in (ours, theirs)), strict=True):
            assert_same_value(*pair)
    else:
        assert str(ours) == str(theirs)


def assert_same_node(ours, theirs):
    assert (ours and ours.changed(attrs={})) == (theirs and theirs.changed(attrs={}))
    if ours:
        assert_same_value(dict(ours.attrs), theirs.attrs)


def assert_same_trace(ours, theirs):
    assert (ours.graph.format, ours.graph.file_ops) == (theirs.graph.format, theirs.graph.file_ops)
    assert replace(ours.options, rules=()) == theirs.options
    assert ours.passes == theirs.passes
    for pair in zip(ours.graph, theirs.graph, strict=True):
        assert_same_node(*pair)
    for step, other in zip(ours.steps, theirs.steps, strict=True):
        assert replace(step, edit={}) == replace(other, edit={})
        assert list(step.edit) == list(other.edit)
        for id, nodes in step.edit.items():
            for pair in zip(nodes, other.edit[id], strict=True):
                assert_same_node(*pair)


def assert_same_results(ours, theirs):
    assert (ours.title, ours.steps, ours.bisection) == (theirs.title, theirs.steps, theirs.bisection)
    facts = [
        {name: value or None for name, value in vars(work.comparison).items()} if work.comparison else None
        for work in (ours, theirs)
    ]
    assert facts[0] == facts[1]


def members_of(path):
    """With the JSON parsed."""
    with ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    return {name: json.loads(data) if name.endswith(".json") else data for name, data in contents.items()}


def write_members(members, path):
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return path
