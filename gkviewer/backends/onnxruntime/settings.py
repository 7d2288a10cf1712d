"""How onnxruntime is to run a model, as users write it after `onnxruntime:`."""

from dataclasses import dataclass, replace

from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such

NAME = "onnxruntime"
LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
"""Each level of its optimiser, with onnxruntime's own name for it."""
CPU = "CPU"
MOST_THREADS = 1024


@dataclass(frozen=True)
class Settings:
    """The choices that a session is made with."""

    level: str = "off"
    provider: str = CPU
    threads: int | None = None
    """None for as many as the cpu device has."""

    def changed_by(self, text: str) -> "Settings":
        """From text such as `extended,provider=CUDA,threads=4`. A word by itself is the level."""
        settings = self
        for part in filter(None, map(str.strip, text.split(","))):
            key, _, value = (word.strip() for word in part.rpartition("="))
            settings = settings._with(key or "level", value)
        return settings

    @property
    def device_name(self) -> str:
        """What `--device` takes for them."""
        choices = [self.level] if self.level != "off" else []
        choices += [f"provider={self.provider}"] if self.provider.upper() != CPU else []
        choices += [f"threads={self.threads}"] if self.threads else []
        return f"{NAME}:{','.join(choices)}" if choices else NAME

    def _with(self, key: str, value: str) -> "Settings":
        if key == "level":
            if value not in LEVELS:
                raise GkError(no_such(f"level of {NAME}", value, LEVELS))
            return replace(self, level=value)
        if key == "threads":
            if not (value.isdecimal() and len(value) < 5 and 1 <= int(value) <= MOST_THREADS):
                raise GkError(f"threads takes a whole number from 1 to {MOST_THREADS}, not {value!r}")
            return replace(self, threads=int(value))
        if key == "provider":
            return replace(self, provider=value.removesuffix("ExecutionProvider"))
        raise GkError(no_such(f"setting of {NAME}", key, ["level", "provider", "threads"]))


def device_for(optimizer: str) -> str | None:
    """If the optimiser is onnxruntime's: the device that runs its models as they are, where they were made for."""
    name, _, text = optimizer.partition(":")
    return replace(Settings().changed_by(text), level="off").device_name if name == NAME else None
