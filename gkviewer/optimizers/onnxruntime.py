"""onnxruntime's graph transformers, which it runs when it makes a session.

It cannot be stopped between them, but it logs those that changed the graph, and can be told to leave any out. So the
model after a transformer is that of one more session, in which only it and those that acted before it are on.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from gkviewer.backends.onnxruntime.sessions import new_session, options_for
from gkviewer.backends.onnxruntime.settings import NAME, Settings
from gkviewer.onnx_writer.store import outline_of, store_folder, store_model
from gkviewer.optimizers.hidden_names import rename_hiding_values
from gkviewer.optimizers.optimizer import Optimizer, Stage, Switches
from gkviewer.optimizers.registry import LOAD

_LOGGED = re.compile(rb"GraphTransformer (\S+) modified: ([01])")
_INFO = 1
_STDERR = 2
_BUNDLES: dict[str, Sequence[str]] = {
    "Level1_RuleBasedTransformer": (
        "CastChainElimination", "CastElimination", "ConvAddFusion", "ConvBNFusion", "ConvMulFusion", "DivMulFusion",
        "EliminateDropout", "EliminateIdentity", "EliminateSlice", "ExpandElimination", "FuseReluClip", "GemmSumFusion",
        "GemmTransposeFusion", "LabelEncoderFusion", "MatMul_BatchNormalization_Fusion", "NoopElimination",
        "NotWhereFusion", "Pad_Fusion", "PreShapeNodeElimination", "UnsqueezeElimination",
    ),
    "Level2_RuleBasedTransformer": ("ClipQuantRewrite", "GemmTransposeFusion", "ReluQuantRewrite"),
}  # fmt: skip


class _Optimised(NamedTuple):
    model: Path
    ran: list[str]
    """The transformers, each once, in order."""
    acted: list[str]
    """Those that changed the graph, in the order of their first change."""


class OnnxRuntimeOptimizer(Optimizer):
    """Its level is `all` unless another is chosen, as in onnxruntime itself."""

    package = NAME

    def __init__(self, choices: str = "") -> None:
        self.settings = Settings(level="all").changed_by(choices)

    def stages(self, model: Path, switches: Switches) -> Iterator[Stage]:
        usual = self._usual(model, switches)
        loaded = self._optimise(model, usual.ran)
        yield Stage(LOAD, loaded.model)
        optional = [name for name in usual.ran if name not in loaded.ran]
        off = _switched_off(optional, switches)
        whole = self._optimise(model, off) if off else usual
        acted = [name for name in whole.acted if name in optional]
        waiting = [name for name in optional if name in off]
        for position, name in enumerate(acted):
            while waiting and optional.index(waiting[0]) < optional.index(name):
                yield Stage(waiting.pop(0), enabled=False)
            # Leaving out only the later ones would let others do their work in their place.
            others = set(optional) - set(acted[: position + 1])
            yield Stage(name, whole.model if name == acted[-1] else self._optimise(model, others | off).model)
        yield from (Stage(name, enabled=False) for name in waiting)
        yield from (Stage(name) for name in optional if name not in acted and name not in off)

    def result(self, model: Path, switches: Switches) -> Path:
        names = () if switches.only is None else self._usual(model, switches).ran
        return self._optimise(model, _switched_off(names, switches)).model

    def bundles(self) -> dict[str, Sequence[str]]:
        return _BUNDLES

    def call_without(self, names: Set[str]) -> str:
        return f"onnxruntime.InferenceSession(model, options, disabled_optimizers={sorted(names)!r})"

    def _usual(self, model: Path, switches: Switches) -> _Optimised:
        """A session with everything on, which tells the transformers' names and order."""
        try:
            return self._optimise(model, ())
        except Exception:
            if not switches.skipped:
                raise
        without_culprit = self._optimise(model, switches.skipped)
        return without_culprit._replace(ran=[*without_culprit.ran, *sorted(switches.skipped)])

    def _optimise(self, model: Path, disabled: Iterable[str]) -> _Optimised:
        # Saved beside the model, the weights that it leaves alone stay in their files, and are not written again.
        saved = store_folder() / f"draft-{os.getpid()}.onnx"
        options = options_for(self.settings)
        options.log_severity_level = _INFO
        options.optimized_model_filepath = str(saved)
        options.add_session_config_entry("session.disable_prepacking", "1")
        try:
            with _captured_log() as log:
                new_session(model, self.settings, options, disabled)
                log.seek(0)
                lines = [(name.decode(), modified == b"1") for name, modified in _LOGGED.findall(log.read())]
            ran = dict.fromkeys(name for name, _ in lines)
            acted = dict.fromkeys(name for name, modified in lines if modified)
            optimised = outline_of(saved)
            rename_hiding_values(optimised.graph)
            return _Optimised(store_model(optimised, saved), list(ran), list(acted))
        finally:
            saved.unlink(missing_ok=True)


def _switched_off(transformers: Iterable[str], switches: Switches) -> set[str]:
    return {name for name in transformers if not switches.is_on(name)} | switches.skipped


@contextmanager
def _captured_log() -> Iterator[IO[bytes]]:
    """onnxruntime writes its log straight to the process's standard error."""
    usual = os.dup(_STDERR)
    with TemporaryFile() as log:
        os.dup2(log.fileno(), _STDERR)
        try:
            yield log
        finally:
            os.dup2(usual, _STDERR)
            os.close(usual)
