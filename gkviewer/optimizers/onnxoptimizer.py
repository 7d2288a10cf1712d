"""onnxoptimizer's default passes, each of which can be called by itself."""

from collections.abc import Iterator, Set
from copy import deepcopy
from pathlib import Path

import onnx

from gkviewer.onnx_writer.store import store_model
from gkviewer.optimizers.optimizer import Optimizer, Stage, Switches


class OnnxOptimizer(Optimizer):
    """A pass that is not among its default ones runs, after them, if `--passes` names it."""

    package = "onnxoptimizer"

    def stages(self, model: Path, switches: Switches) -> Iterator[Stage]:
        import onnxoptimizer

        named = [name for name in onnxoptimizer.get_available_passes() if name in (switches.only or ())]
        current = onnxoptimizer.optimize(onnx.load(model), [])  # in its own spelling, so that equal means unchanged
        # Each call copies all the weights, and most passes do nothing. So several are tried at once, then by halves.
        pending = [list(dict.fromkeys([*onnxoptimizer.get_fuse_and_elimination_passes(), *named]))]
        while pending:
            names = pending.pop()
            optimised = onnxoptimizer.optimize(current, list(filter(switches.is_on, names)))
            if optimised == current:
                yield from (Stage(name, enabled=switches.is_on(name)) for name in names)
            elif len(names) > 1:
                pending += [names[len(names) // 2 :], names[: len(names) // 2]]
            else:
                current = optimised
                yield Stage(names[0], store_model(deepcopy(current)))

    def call_without(self, names: Set[str]) -> str:
        passes = f"[name for name in onnxoptimizer.get_fuse_and_elimination_passes() if name not in {sorted(names)!r}]"
        return f"onnxoptimizer.optimize(model, {passes})"
