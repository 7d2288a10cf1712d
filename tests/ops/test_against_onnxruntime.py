"""Operators against onnxruntime with its optimisations off."""

import os

import numpy as np
import pytest

from tests.ops.onnx_calls import FAMILIES, Dice, empty_tensors, layers, old_opsets
from tests.ops.onnx_models import assert_gives, by_onnxruntime

LISTED = {
    "old opsets": old_opsets,
    "f16": lambda: layers(np.float16),
    "f32": lambda: layers(np.float32),
    "empty": empty_tensors,
}


def check(calls, folder, **options):
    try:
        assert_gives(calls, by_onnxruntime(calls), folder, **options)
    except Exception as error:
        error.add_note("\n".join(f"{number}: {call}" for number, call in enumerate(calls)))
        raise


@pytest.mark.parametrize("family", FAMILIES)
def test_seeded_settings(family, tmp_path):
    for seed in range(int(os.environ.get("GKVIEWER_TEST_SEEDS", 14))):
        check([family(Dice(seed))], tmp_path, symbolic=seed % 2)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", LISTED)
def test_listed_calls(name, symbolic, tmp_path):
    for call in LISTED[name]():
        check([call], tmp_path, symbolic=symbolic)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_on_each_device(family, device, tmp_path):
    check([family(Dice(seed)) for seed in range(100, 104)], tmp_path, device=device, steps=["last"])


@pytest.mark.parametrize("name", ["f16", "empty"])
def test_listed_calls_on_each_device(name, device, tmp_path):
    check(LISTED[name](), tmp_path, device=device, steps=["last"])
