"""The time and memory of `layers` on a real model, and whether its recipe works in onnxruntime. Linux only.

    .venv/bin/python scripts/benchmark_layers.py MODEL.onnx INPUTS.npz

onnxruntime converts the model to fp16, and quantises it in three ways, calibrating on the inputs. For each form, this
runs the command, runs the recipe that it gives, and has onnxruntime measure the first output's error before and after.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_dynamic, quantize_static
from onnxruntime.transformers.float16 import convert_float_to_float16

Inputs: TypeAlias = dict[str, Any]
_MEASURED = """
import atexit, runpy, sys
status = lambda: next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
atexit.register(lambda: print(status().split()[1], file=sys.stderr))
runpy.run_module("gkviewer", run_name="__main__")
"""
"""Runs the command, and ends by printing its peak memory in kB. A child's `ru_maxrss` would include this process's."""


class Calibration(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Inputs) -> None:
        self._batches = iter([inputs])

    def get_next(self) -> Inputs | None:
        return next(self._batches, None)


def converters(model: Path, inputs: Inputs) -> dict[str, Callable[[Path], object]]:
    return {
        "fp16": lambda path: onnx.save(convert_float_to_float16(onnx.load(model), keep_io_types=True), path),
        "int8, dynamic": lambda path: quantize_dynamic(model, path),
        "int8, dynamic, per channel": lambda path: quantize_dynamic(model, path, per_channel=True),
        "int8, static QDQ": lambda path: quantize_static(model, path, Calibration(inputs)),
    }


def first_output(model: Path, inputs: Inputs) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options).run(None, inputs)[0].astype(np.float64)


def timed_layers(model: Path, other: Path) -> tuple[dict[str, Any], float, float]:
    """The command's JSON, its seconds and its megabytes."""
    arguments = ["layers", str(model), str(other), "--inputs", "calibration.npz", "--json"]
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _MEASURED, *arguments], capture_output=True, text=True, check=True)
    return json.loads(done.stdout), time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def measure(model: Path, inputs: Inputs) -> None:
    np.savez("calibration.npz", **inputs)
    expected = first_output(model, inputs)

    def error_of(path: Path) -> str:
        return f"{np.linalg.norm(first_output(path, inputs) - expected) / np.linalg.norm(expected):.2%}"

    for title, convert in converters(model, inputs).items():
        convert(other := Path("other.onnx"))
        found, seconds, megabytes = timed_layers(model, other)
        print(f"{title}: {len(found['values'])} values in {seconds:.1f} s and {megabytes:.0f} MB")
        print(f"  error in onnxruntime {error_of(other)}; first {found['first']}: {found['cause']}")
        if found["recipe"]:
            subprocess.run([sys.executable, "-c", found["recipe"]], capture_output=True, check=True)
            mended = error_of(Path(f"{model.stem}-mended.onnx"))
            kept = f"{len(found['keep'])} nodes, found in {found['runs']} runs"
            print(f"  keeping {kept}: {found['kept_error']:.2%} expected, {mended} in onnxruntime")


def main() -> None:
    logging.disable(logging.WARNING)
    model, arrays = (Path(argument).resolve() for argument in sys.argv[1:])
    inputs = {name.removeprefix("in/"): x for name, x in np.load(arrays).items() if not name.startswith("out/")}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(model, inputs)


if __name__ == "__main__":
    main()
