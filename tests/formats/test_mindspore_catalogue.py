"""A sample of MindSpore's catalogue that has each primitive, against MindSpore's own results.

`scripts/check_mindspore.py --write-sample` chooses it.
"""

import tarfile

import numpy as np
import pytest

import gkviewer
from tests.formats.mindspore_cases import AGREES, SAMPLE, Outcome, check
from tests.support import assert_results

with tarfile.open(SAMPLE) as _archive:
    CASES = sorted({name.partition("/")[0] for name in _archive.getnames()})


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    with tarfile.open(SAMPLE) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.mark.parametrize("name", CASES)
def test_it_gives_mindspores_results_as_loaded_and_after_the_passes(cases, name):
    assert check(cases / name, "numpy") == Outcome(AGREES)


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_so_does_every_device(cases, name, device):
    assert check(cases / name, device) == Outcome(AGREES)


@pytest.mark.parametrize("name", CASES)
def test_it_means_the_same_as_gk_text(cases, name, tmp_path):
    graph = gkviewer.load(cases / name / "model.mindir")
    inputs = dict(np.load(cases / name / "expected.npz"))
    gkviewer.save(graph, tmp_path / "model.gk", weights=True)
    results = gkviewer.run(gkviewer.load(tmp_path / "model.gk"), device="numpy", inputs=inputs)
    assert_results(results, gkviewer.run(graph, device="numpy", inputs=inputs), 0, 0)
