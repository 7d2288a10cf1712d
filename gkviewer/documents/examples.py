"""The bundled graphs and other resources."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path


def resource(name: str) -> Path:
    return Path(str(files("gkviewer.resources") / name))


@dataclass(frozen=True)
class Example:
    title: str
    about: str
    file: str

    @property
    def path(self) -> Path:
        return resource(f"examples/{self.file}")


EXAMPLES = (
    Example("MLP training step", "A real MindSpore export, with six Adam updates", "mlp_train_adam.mindir"),
    Example("Adam on 2²⁴ weights", "Large enough for fusion to save memory traffic", "adam_16m.gk"),
)
