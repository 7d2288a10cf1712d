import tempfile
from pathlib import Path

import pytest

from tests.simulated_cuda.environments import EXTRAS, prepared, why_unsupported


@pytest.fixture(params=EXTRAS)
def environment(request):
    """The environment of each CUDA extra in turn."""
    if reason := why_unsupported():
        pytest.skip(reason)
    return prepared(request.param)


@pytest.fixture
def spare_environment(environment):
    """A copy of `environment` to spoil. It lies beside the original, since hard links cannot cross file systems."""
    with tempfile.TemporaryDirectory(prefix="spare-", dir=environment.folder.parent) as folder:
        yield environment.copy_to(Path(folder))
