"""The records of a version 1 file. Their field names are the file's keys, so none may ever be renamed or dropped.

A field may be added if it has a default, and an older release may safely ignore it. Anything else needs a new VERSION,
with a reader for this one kept beside it.
"""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, field

FORMAT = "gkviewer-work"
VERSION = 1

Index: TypeAlias = Annotated[int, Meta(ge=0, lt=2**31)]
"""A node's id, a step's number, or a position in a table."""
Count: TypeAlias = Annotated[int, Meta(ge=0)]
Positive: TypeAlias = Annotated[int, Meta(ge=1, lt=2**62)]
Measure: TypeAlias = Annotated[float, Meta(ge=0, le=1e30)]
Figure: TypeAlias = float | Literal["nan", "inf", "-inf"]
Error: TypeAlias = Annotated[float, Meta(ge=0)] | Literal["inf"]
Cosine: TypeAlias = Annotated[float, Meta(ge=-1, le=1)]
Pairs: TypeAlias = Annotated[tuple[tuple[str, str], ...], Meta(max_length=1000)]
DType: TypeAlias = Literal[
    "bool", "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "bf16", "f32", "f64",
    "int2", "uint2", "int4", "uint4", "float4_e2m1fn",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu",
]  # fmt: skip
Verdict: TypeAlias = Literal["identical", "rounding", "different"]


class Record(Struct, omit_defaults=True):
    pass


class Signature(Record):
    """The part of the manifest that every version has."""

    format: str
    version: Positive
    written_by: str


class Manifest(Signature):
    written_at: str
    title: str
    weights: bool
    rule_files: tuple[str, ...] = ()


class Type(Record):
    kind: Literal["tensor", "tuple", "token", "unknown", "foreign"]
    dtype: DType | None = None
    shape: tuple[int | str | None, ...] = ()
    items: tuple[Index, ...] = ()
    name: str = ""


class Tensor(Record):
    type: Index
    data: Literal["constants", "repeated", "weights", "omitted"]
    offset: Count = 0


class Foreign(Record):
    domain: str
    op_type: str
    opset: int
    omitted_inputs: tuple[Index, ...] = ()
    subgraphs: tuple[str, ...] = ()
    attrs: Index = 0


class Node(Record):
    """A node. Its type, attributes, scope and source are positions in the trace's tables."""

    id: Index
    op: str
    type: Index
    inputs: tuple[Index, ...] = ()
    attrs: Index = 0
    name: str = ""
    scope: Index = 0
    function: str = ""
    kernel: str | None = None
    launch: str | None = None
    file_op: str | None = None
    source: Index = 0
    foreign: Foreign | None = None
    sealed_op: str | None = None
    """Empty for none. If it is absent, the kernel's label tells."""


# The first is a plain int, since msgspec 0.23 crashes on a union of a bounded int and a tuple of fixed length.
Change: TypeAlias = int | tuple[Index, str | None, str | None] | Node
"""An id that is removed; an id with its new kernel and launch; or a whole node."""


class Part(Record):
    """One node of the picture of a pattern or a replacement. The file calls such a picture a sketch."""

    op: str
    operands: tuple[str, ...] = ()
    inputs: tuple[Index, ...] = ()
    name: str = ""


class Rule(Record):
    name: str
    about: str
    numerics: Literal["exact", "rounding", "fast-math", "lossy"]
    pattern: str = ""
    guards: Pairs = ()
    fixed_guards: Pairs = ()
    left_to_compare: tuple[str, ...] = ()
    sketch: Index = 0
    is_rewrite: bool = True
    source: str = ""


class Step(Record):
    rule: Index
    subject: str
    nodes: Index
    kernels: Index
    edit: list[Change] = []
    matched: tuple[Index, ...] = ()
    bindings: dict[str, Index] = {}
    guards_off: tuple[str, ...] = ()
    note: str = ""
    problems: tuple[str, ...] = ()
    overruled: Pairs = ()
    replacement: Index = 0
    copies: tuple[tuple[Index, Index], ...] = ()
    merged_into: Index | None = None


class Decline(Record):
    rule: Index
    message: str
    subject: str
    culprit: Index
    step: Index
    guard: str | None = None
    matched: tuple[Index, ...] = ()
    bindings: dict[str, Index] = {}
    reader: Index | None = None
    replacement: Index = 0


class Dump(Record):
    file: str
    phase: Literal["inference", "front-end", "back-end", "fusion", "build", "launch", "failure"]
    compilation: Positive = 1
    part: Positive | None = None


class Pass(Record):
    name: str
    about: str
    enabled: bool
    nodes: Index
    kernels: Index
    ops: dict[str, Index]
    steps: list[Step] = []
    declines: list[Decline] = []
    near_misses: list[Decline] = []
    failure: str | None = None
    origin: Literal["builtin", "user", "imported"] | None = None
    dump: Dump | None = None


class Options(Record):
    passes: tuple[str, ...] | None = None
    fast_math: bool = False
    unguard: tuple[str, ...] = ()
    dims: dict[str, Count] = {}
    ranks: Positive | None = None
    replicated: tuple[str, ...] = ()
    optimizer: str = ""
    skipped: tuple[str, ...] = ()


class Trace(Record):
    format: str
    options: Options
    texts: list[str]
    types: list[Type]
    tensors: list[Tensor]
    attrs: list[Annotated[dict[str, Any], Meta(max_length=1000)]]
    sketches: list[tuple[Part, ...]]
    rules: list[Rule]
    nodes: list[Node]
    passes: Annotated[list[Pass], Meta(max_length=100_000)]
    file_ops: dict[str, Index] | None = None
    second_file: Annotated[str, Meta(pattern="^[^/\\x00]*$", max_length=1000)] = ""
    example_sizes: dict[str, Index] | None = None


class Output(Record):
    name: str
    type: str
    verdict: Verdict
    difference: Figure | None = None
    error_before: Figure | None = None
    error_after: Figure | None = None
    note: str = ""
    evidence: Literal["strong", "partly-non-finite", "mostly-non-finite", "constant", "empty", "noise"] | None = None


class Launch(Record):
    title: str
    nodes: tuple[Index, ...]
    summary: str
    bytes: Measure
    estimate_us: Measure
    source: Index
    lines: tuple[tuple[Index, tuple[Index, ...]], ...] = ()
    times: Index = 1
    time_us: Measure | None = None
    flops: Measure = 0


class Side(Record):
    launches: list[Launch]
    compile_s: Measure
    peak_bytes: Measure
    samples_us: tuple[Measure, ...] = ()
    lists_launches: bool = True


class Narrowed(Record):
    name: str
    type: str
    bytes_saved: Measure
    largest: Figure
    error: Figure
    overflowed: Count
    flushed: Count


class Blame(Record):
    step: Index
    rule: str
    guards: tuple[str, ...]


class PassTime(Record):
    name: str
    step: Index
    kernels: Index
    time_us: Measure
    change_us: Annotated[float, Meta(ge=-1e30, le=1e30)]
    measurable: bool
    estimate_us: Measure


class Conditions(Record):
    ran_by: str
    ran_at: str
    seed: Annotated[str, Meta(pattern="^[0-9]{1,4000}$")] = "0"
    given: tuple[str, ...] = ()
    tolerance: tuple[Figure, Figure] | None = None
    input_sets: Positive = 1


class Fidelity(Record):
    name: str
    error: Error
    cosine: Cosine | None = None
    top_agree: Count = 0
    top_total: Count = 0


class Comparison(Record):
    """The results of running two steps. A launch's source is a position in `sources`."""

    device: str
    hardware: str
    device_fuses: bool
    outputs: list[Output]
    sources: list[str]
    before: Side
    after: Side
    problems: list[str] = []
    made_up: list[str] = []
    picked_sizes: dict[str, Count] = {}
    passed_over: str = ""
    ranks: Positive = 1
    narrowed: list[Narrowed] = []
    blame: Blame | None = None
    copy_bytes_per_s: Measure | None = None
    replaced: list[tuple[tuple[Index, Measure], ...]] = []
    by_pass: list[PassTime] = []
    conditions: Conditions | None = None
    warnings: list[str] = []
    dumps: tuple[str, str, str] | None = None
    fidelity: list[Fidelity] = []
    unpadded_products: Count = 0
    host: str | None = None


class Bisection(Record):
    """What a search for the faulty step or kernel found."""

    span: tuple[Index, Index]
    device: str
    verdict: Verdict
    runs: Index = 0
    step: Index | None = None
    pass_name: str | None = field(default=None, name="pass")
    rule: str | None = None
    subject: str = ""
    untried: Index = 0
    kernel: str | None = None
    shown_at: Index | None = None
    node: Index | None = None
    node_name: str | None = None
    evidence: str = ""
    seed: Annotated[str, Meta(pattern="^[0-9]{1,4000}$")] | None = None
    rivals: list[Index] = []
    caveat: str = ""
    unproven: bool = False
    later_in_doubt: Index = 0
    inner_rule: str | None = None
    cure: tuple[str, ...] = ()
    cure_call: str = ""
    finding: str = ""
    host: str | None = None
    hardware: str | None = None


class LayerValue(Record):
    name: str
    op: str
    node: Index
    other_node: Index
    held_as: str
    error: Error
    own_error: Error
    cosine: Cosine | None = None
    largest: Annotated[float, Meta(ge=0)] = 0.0
    size: Count = 0
    overflow: Count = 0
    underflow: Count = 0
    clipped: Count = 0
    masked: Count = 0
    fault: Literal["", "overflow", "NaN", "underflow", "clipping", "inexact"] = ""


class Layers(Record):
    """The error value by value. `first` is a position in `values`."""

    span: tuple[Index, Index]
    precision: Literal["same", "f16", "bf16", "quantised"]
    values: list[LayerValue]
    outputs: list[Fidelity]
    tolerance: str
    max_error: Annotated[float, Meta(gt=0)]
    within: bool
    first: Index | None = None
    cause: str = ""
    cast: str | None = None
    keep: tuple[str, ...] = ()
    kept_error: Error | None = None
    runs: Index = 0
    recipe: str = ""
    seed: Annotated[str, Meta(pattern="^[0-9]{1,4000}$")] = "0"
    made_up: tuple[str, ...] = ()
    host: str | None = None
    hardware: str | None = None


class Results(Record):
    steps: tuple[Index, Index]
    comparison: Comparison | None = None
    bisection: Bisection | None = None
    layers: Layers | None = None
