"""onnxslim's optimisations. One call repeats them all, so the model after one comes of a call without the rest."""

from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

import onnx

from gkviewer.onnx_writer.store import store_model
from gkviewer.optimizers.optimizer import Optimizer, Stage, Switches

_FUSION = "graph_fusion"


class OnnxSlim(Optimizer):
    """Its fusion patterns are the rules of one pass."""

    package = "onnxslim"

    def stages(self, model: Path, switches: Switches) -> Iterator[Stage]:
        done: list[str] = []
        for name in _optimisations():
            if switches.is_on(name):
                done.append(name)
                yield Stage(name, self._slim(model, done, switches))
            else:
                yield Stage(name, enabled=False)

    def result(self, model: Path, switches: Switches) -> Path:
        return self._slim(model, filter(switches.is_on, _optimisations()), switches)

    def bundles(self) -> dict[str, Sequence[str]]:
        import onnxslim.core  # noqa: F401  (which registers the patterns)
        from onnxslim.core.pattern.registry import get_fusion_patterns

        return {_FUSION: list(get_fusion_patterns())}

    def call_without(self, names: Set[str]) -> str:
        patterns = set(self.bundles()[_FUSION])
        lists = {"skip_optimizations": names - patterns, "skip_fusion_patterns": names & patterns}
        keywords = ", ".join(f"{keyword}={sorted(skipped)!r}" for keyword, skipped in lists.items() if skipped)
        return f"onnxslim.slim(model, {keywords})"

    def _slim(self, model: Path, wanted: Iterable[str], switches: Switches) -> Path:
        import onnxslim

        others = sorted(set(_optimisations()) - set(wanted))
        patterns = [name for name in self.bundles()[_FUSION] if name in switches.skipped]
        return store_model(onnxslim.slim(onnx.load(model), skip_optimizations=others, skip_fusion_patterns=patterns))


def _optimisations() -> list[str]:
    from onnxslim.core import OptimizationSettings

    return list(OptimizationSettings.keys())
