"""Saving a fault of onnxruntime's optimiser as a small model, with a script that shows it without gkviewer."""

from pathlib import Path

from gkviewer.backends.onnxruntime.backend import OnnxRuntimeBackend
from gkviewer.backends.onnxruntime.settings import LEVELS, Settings
from gkviewer.debug.bisect import Bisection
from gkviewer.debug.optimizer.bisect import pass_models, site_of
from gkviewer.debug.optimizer.judge import ModelJudge
from gkviewer.debug.optimizer.site import SmallFault, model_inputs
from gkviewer.optimizers.tracing import running, stored_model
from gkviewer.runtime.config import RunConfig
from gkviewer.support.files import side_file_mark
from gkviewer.trace.trace import Trace

_SCRIPT = """\
# onnxruntime gives other results for this model with its optimiser on than with it off. ({mark})
from pathlib import Path

import numpy as np
import onnxruntime

here = Path(__file__).parent
model = here / {model!r}
inputs = {{name.removeprefix("in/"): array for name, array in np.load(here / {inputs!r}).items()}}


def run(level, disabled=()):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    session = onnxruntime.InferenceSession(model, options, providers=[{provider!r}], disabled_optimizers=set(disabled))
    return session.run(None, inputs)


def report(title, results):
    if [np.shape(each) for each in results] != [np.shape(each) for each in expected]:
        print(f"{{title}}: the shapes differ")
        return
    gaps = [np.abs(np.asarray(a, float) - np.asarray(b, float)).max(initial=0) for a, b in zip(results, expected)]
    print(f"{{title}}: the largest difference is {{np.max(gaps):.3g}}")


levels = onnxruntime.GraphOptimizationLevel
expected = run(levels.ORT_DISABLE_ALL)
print("onnxruntime", onnxruntime.__version__)
cure = {cure!r}
if cure:
    report(f"{level} without {{', '.join(cure)}}", run(levels.{level}, cure))
report("{level}", run(levels.{level}, {skipped!r}))
"""


def smallest_fault(trace: Trace, found: Bisection, config: RunConfig) -> tuple[SmallFault, bool]:
    """A model that the optimiser gets wrong, and whether it is the whole of the user's."""
    assert found.pass_name
    config = config.on(found.device).with_seed(config.seed if found.seed is None else found.seed)
    judge = ModelJudge(trace.graph, trace.options, config)
    with running(trace.options) as optimizer:
        site = site_of(trace, found.pass_name, optimizer, judge)
    if site and site.alone:
        return site.alone, False
    inputs = model_inputs(trace.graph, config)
    return SmallFault(stored_model(trace.graph), pass_models(trace)[-1].path, inputs, found.evidence), True


def script_for(trace: Trace, found: Bisection, script: Path, model: Path, inputs: Path) -> str:
    """The text of `script`, which lies beside the other two files."""
    settings = Settings(level="all").changed_by(trace.options.optimizer.partition(":")[2])
    provider = OnnxRuntimeBackend(found.device.partition(":")[2]).settings.provider
    return _SCRIPT.format(
        mark=side_file_mark(script),
        model=model.name,
        inputs=inputs.name,
        provider=f"{provider}ExecutionProvider",
        level=LEVELS[settings.level],
        skipped=sorted(trace.options.skipped),
        cure=list(found.cure.without) if found.cure else [],
    )
