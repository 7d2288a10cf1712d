"""The passes of `onnxscript.optimizer.optimize`, which is also what PyTorch's exporter runs.

Its list of passes is private, and changes between releases. So the real call is made, and each pass is watched as it
goes through the base class that they all share.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gkviewer.onnx_writer.store import store_model
from gkviewer.optimizers.optimizer import Optimizer, Stage, Switches


class OnnxScriptOptimizer(Optimizer):
    """A pass that runs again is `Name-2`. Switching `Name` off stops all of its runs."""

    package = "onnxscript"

    def stages(self, model: Path, switches: Switches) -> Iterator[Stage]:
        import onnx_ir as ir
        from onnxscript import optimizer

        stages = []
        runs: Counter[str] = Counter()
        run_pass = ir.passes.PassBase.__call__

        def watched(pass_: Any, given: Any) -> Any:
            if isinstance(pass_, ir.passes.Sequential):
                return run_pass(pass_, given)
            kind = type(pass_).__name__
            runs[kind] += 1
            name = kind if runs[kind] == 1 else f"{kind}-{runs[kind]}"
            if not switches.is_on(kind) or name in switches.skipped:
                stages.append(Stage(name, enabled=False))
                return ir.passes.PassResult(getattr(given, "model", given), modified=False)
            with patch.object(ir.passes.PassBase, "__call__", run_pass):  # the passes that it calls are a part of it
                result = run_pass(pass_, given)
            stages.append(Stage(name, store_model(ir.to_proto(result.model), model)))
            return result

        with patch.object(ir.passes.PassBase, "__call__", watched):
            optimizer.optimize(ir.load(model))
        yield from stages
