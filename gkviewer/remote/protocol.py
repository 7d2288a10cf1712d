"""What the two ends say to each other over ssh's standard streams: one line of JSON for each message.

1. The host greets with its build.
2. We send a `Request`, which names files by their contents.
3. The host says which of them are `Wanted`, and we send their bytes.
4. It sends any `Progress`, and then `Failed` or an `Answer`, which the bytes of its arrays follow.

Results are in the records of saved work. Both ends are the same build, so nothing here is a stored format.
"""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from gkviewer.remote.machine import RunNotes
from gkviewer.selftest.diagnosis import Diagnosis
from gkviewer.selftest.results import Check, SelfTest
from gkviewer.workspace.gkv import limits, schema

GREETING = b"gkviewer serves: "
MAX_LINE_BYTES = limits.MAX_MEMBER_BYTES
CHUNK_BYTES = 2**20
BEAT_SECONDS = 5
"""We send an empty line this often."""
SILENCE_SECONDS = 60
"""A host that hears nothing for so long takes the connection for lost."""

FileName: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\.(bin|onnx)\Z")]
Task: TypeAlias = Literal["run", "compare", "bisect", "layers", "check", "time-passes", "selftest", "check-devices"]


class ArrayHeader(Struct):
    name: str
    dtype: str
    shape: tuple[schema.Count, ...]


class PackedTrace(Struct):
    """A trace as the files that hold it."""

    record: FileName
    constants: FileName
    weights: dict[int, FileName]
    """By the tensor's number in the record."""
    unreadable: dict[int, str]
    """The other weights, each with the cause."""
    path: str | None
    """Only for messages."""
    header: bytes
    models: dict[int, FileName]
    """The ONNX files of step 0, as -1, and of another optimiser's passes, by their position."""


class Settings(Struct):
    """A RunConfig."""

    device: str
    inputs: list[tuple[ArrayHeader, FileName]] | None = None
    seed: str = "0"
    """As text, since it may have any number of digits."""
    tolerance: tuple[str, str] | None = None
    """As text, since either may be infinite."""


class Request(Struct):
    task: Task
    settings: Settings
    trace: PackedTrace | None = None
    span: tuple[int | None, int | None] = (None, None)
    """A task about one step has it last."""
    by_pass: bool = False
    max_error: str | None = None
    files: dict[FileName, schema.Count] = {}
    """All that it needs, each with its size."""


class Wanted(Struct, tag=True):
    files: list[FileName]


class Progress(Struct, tag=True):
    event: str | Check


class Failed(Struct, tag=True):
    message: str


class CheckedStep(Struct):
    comparison: schema.Comparison
    is_alone: bool
    producers: dict[str, schema.Index]
    is_one_of_several: bool


class Answer(Struct, tag=True, omit_defaults=True):
    """Only the parts that belong to the task are there."""

    results: schema.Results | None = None
    hardware: str = ""
    """For the results that do not name it themselves."""
    checked: CheckedStep | None = None
    pass_times: list[tuple[schema.PassTime, bool]] | None = None
    """Each with whether it counts kernels."""
    selftest: SelfTest | None = None
    diagnoses: list[Diagnosis] | None = None
    notes: RunNotes | None = None
    arrays: list[ArrayHeader] = []


Reply: TypeAlias = Wanted | Progress | Failed | Answer
