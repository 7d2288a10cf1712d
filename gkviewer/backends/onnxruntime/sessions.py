"""The calls that are made in the child process, which alone imports onnxruntime."""

import ctypes
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from gkviewer.backends.onnxruntime.settings import CPU, LEVELS, NAME, Settings
from gkviewer.formats.onnx.values import DTYPE_CODES, DTYPES
from gkviewer.ir.types import Array, DType
from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such

_SUFFIX = "ExecutionProvider"
_BEYOND_NUMPY = re.compile(r"bfloat|float[48]|int[24]\b")
_ONLY_FATAL = 4
_PROFILED_RUNS = 5
_PROFILED_SECONDS = 2


def providers() -> tuple[str, list[str]]:
    """onnxruntime's version, and the short names of its providers."""
    import onnxruntime

    return onnxruntime.__version__, [name.removesuffix(_SUFFIX) for name in onnxruntime.get_available_providers()]


def provider_named(name: str) -> str:
    """Its short name, in onnxruntime's own spelling."""
    known = providers()[1]
    for provider in known:
        if provider.lower() == name.lower():
            return provider
    raise GkError(no_such(f"provider of this {NAME}", name, known))


def options_for(settings: Settings) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[settings.level])
    options.intra_op_num_threads = settings.threads or 0
    options.log_severity_level = _ONLY_FATAL
    # Two sessions are timed in turn, and the idle threads of one must not spin while the other runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def new_session(model: Path, settings: Settings, options: Any, disabled: Iterable[str] = ()) -> Any:
    import onnxruntime

    wanted = provider_named(settings.provider) + _SUFFIX
    order = list(dict.fromkeys([wanted, CPU + _SUFFIX]))
    try:
        session = onnxruntime.InferenceSession(
            model, options, providers=order, disabled_optimizers=set(disabled), enable_fallback=False
        )
    except Exception as error:  # the file that it names is our copy, which means nothing to the user
        raise RuntimeError(str(error).replace(f"Load model from {model} failed:", "")) from None
    if wanted not in session.get_providers():
        raise GkError(f"{NAME} could not start its {wanted}; --verbose shows what it said")
    return session


@dataclass(frozen=True)
class SessionKey:
    """Names a session to the child, which makes it if it does not have it."""

    number: int
    model: Path
    settings: Settings


@dataclass
class _Loaded:
    session: Any
    feeds: dict[str, Any]


_loaded: dict[int, _Loaded] = {}


def load(key: SessionKey, feeds: Mapping[str, Array], finished: Sequence[int] = ()) -> None:
    """Gives a session its inputs. `finished` are the numbers of those that are needed no longer."""
    for number in finished:
        _loaded.pop(number, None)
    known = _loaded.get(key.number)
    session = known.session if known else new_session(key.model, key.settings, options_for(key.settings))
    _loaded[key.number] = _Loaded(session, _as_feeds(feeds))


def run(key: SessionKey, names: Sequence[str]) -> list[Any]:
    """Those outputs, each an array or a sequence's list of them."""
    loaded = _loaded[key.number]
    types = {output.name: output.type for output in loaded.session.get_outputs()}
    if all(_is_numeric_tensor(types[name]) for name in names):
        return [_as_array(value) for value in loaded.session.run_with_ort_values(names, loaded.feeds)]
    return list(map(_from_python, names, loaded.session.run(names, loaded.feeds)))


def run_once(model: Path, settings: Settings, feeds: Mapping[str, Array], names: Sequence[str]) -> dict[str, Array]:
    """Those of the outputs that are tensors of numbers. Feeds that the model does not take are left out."""
    session = new_session(model, settings, options_for(settings))
    taken = {value.name for value in (*session.get_inputs(), *session.get_overridable_initializers())}
    numeric = {value.name for value in session.get_outputs() if _is_numeric_tensor(value.type)}
    wanted = [name for name in names if name in numeric]
    values = session.run_with_ort_values(wanted, _as_feeds({name: feeds[name] for name in taken & feeds.keys()}))
    return dict(zip(wanted, map(_as_array, values), strict=False))


def _is_numeric_tensor(type_name: str) -> bool:
    return type_name.startswith("tensor(") and type_name != "tensor(string)"


def time_runs(key: SessionKey, repeats: int) -> float:
    """Microseconds for one run."""
    loaded = _loaded[key.number]
    run_all = _quickest_run(loaded.session)
    start = time.perf_counter()
    for _ in range(repeats):
        run_all(None, loaded.feeds)
    return (time.perf_counter() - start) * 1e6 / repeats


def _quickest_run(session: Any) -> Any:
    """`run_with_ort_values` costs 100 µs more than `run`, but can give the dtypes that NumPy lacks."""
    is_beyond_numpy = any(_BEYOND_NUMPY.search(output.type) for output in session.get_outputs())
    return session.run_with_ort_values if is_beyond_numpy else session.run


def _as_feeds(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """As OrtValues, which can have the dtypes that NumPy lacks."""
    from onnxruntime import OrtValue

    feeds = {}
    for name, array in arrays.items():
        code = DTYPE_CODES[DType.of(array.dtype)]
        feeds[name] = OrtValue.ortvalue_from_numpy_with_onnx_type(np.array(array, order="C", copy=None), code)
    return feeds


def _as_array(value: Any) -> Array:
    dtype = DTYPES.get(value.element_type())
    if dtype is None or not (dtype is DType.BF16 or dtype.is_narrow):
        return np.array(value.numpy())
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    from onnx import TensorProto, numpy_helper

    return numpy_helper.to_array(TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=content))


def _from_python(name: str, value: Any) -> Any:
    """A classifier's list of {label: probability} becomes a table, with a column for each label."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return np.array([list(row.values()) for row in value], np.float32)
    if any(not isinstance(each, np.ndarray) or each.dtype == object for each in _items(value)):
        raise GkError(f"its output {name} holds something other than numbers, which gkviewer cannot compare")
    return value


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class NodeTime(NamedTuple):
    """What onnxruntime's own profile says of one node."""

    name: str
    op: str
    provider: str
    time_us: float
    """The median for one execution."""
    times: int
    """How often one run executes it."""
    bytes_moved: int


def profile(key: SessionKey) -> list[NodeTime]:
    """In a session of its own, since profiling slows a run."""
    with TemporaryDirectory() as folder:
        options = options_for(key.settings)
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "profile"))
        session = new_session(key.model, key.settings, options)
        deadline = time.monotonic() + _PROFILED_SECONDS
        runs = 0
        while runs < _PROFILED_RUNS and (runs < 2 or time.monotonic() < deadline):
            _quickest_run(session)(None, _loaded[key.number].feeds)
            runs += 1
        events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
    by_node = defaultdict(list)
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            by_node[event["name"].removesuffix("_kernel_time")].append(event)
    return [_node_time(name, executions, runs) for name, executions in by_node.items()]


def _node_time(name: str, executions: Sequence[Mapping[str, Any]], runs: int) -> NodeTime:
    times = max(len(executions) // runs, 1)
    warm = executions[times:] or executions
    facts = executions[-1]["args"]
    return NodeTime(
        name=name,
        op=facts["op_name"],
        provider=facts["provider"].removesuffix(_SUFFIX),
        time_us=median(event["dur"] for event in warm),
        times=times,
        bytes_moved=sum(int(facts.get(part, 0)) for part in ("activation_size", "parameter_size", "output_size")),
    )
