"""The time and memory of stepping through onnxruntime's optimiser on a real model, and of bisecting it. Linux only.

    .venv/bin/python scripts/benchmark_optimizers.py MODEL.onnx INPUTS.npz

The model needs a LayerNorm that is written out with a Pow. The middle one is given the exponent 4, which onnxruntime
1.32 fuses as if it were 2. Each command starts with an empty cache.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

_SECONDS_BETWEEN_SAMPLES = 0.02


class Measured(NamedTuple):
    """What one command printed, and what it cost."""

    answer: dict[str, Any]
    seconds: float
    own_megabytes: float
    """The peak of the command's own process, which holds the steps."""
    all_megabytes: float
    """The peak of the sum over that and its children, in which onnxruntime runs."""
    cache_megabytes: float

    def __str__(self) -> str:
        memory = f"{self.own_megabytes:.0f} MB, or {self.all_megabytes:.0f} MB with onnxruntime's processes"
        return f"{self.seconds:.1f} s, {memory}, and {self.cache_megabytes:.0f} MB on disk"


def family_of(pid: int) -> Iterator[int]:
    """The process and all its descendants."""
    yield pid
    with suppress(OSError):  # it has just ended
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from family_of(int(child))


def megabytes_of(pid: int) -> float:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return 0


def measured(*arguments: object) -> Measured:
    """Runs gkviewer, and samples its resident memory meanwhile."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "gkviewer", *map(str, arguments), "--json"]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env=os.environ | {"GKVIEWER_CACHE": cache})
        own = together = 0.0
        while process.poll() is None:
            own = max(own, megabytes_of(process.pid))
            together = max(together, sum(map(megabytes_of, family_of(process.pid))))
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
        seconds = time.perf_counter() - start
        if process.returncode not in (0, 1):
            sys.exit(process.returncode)
        on_disk = sum(file.stat().st_size for file in Path(cache).rglob("*") if file.is_file()) / 1e6
        output.seek(0)
        return Measured(json.load(output), seconds, own, together, on_disk)


def plant_fault(source: Path, target: Path) -> str:
    """Returns the name of the Pow that it changed."""
    model = onnx.load(source)
    powers = [node for node in model.graph.node if node.op_type == "Pow"]
    if not powers:
        sys.exit(f"{source} has no Pow in which to plant the fault")
    power = powers[len(powers) // 2]
    power.input[1] = "planted_exponent"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(4, np.float32), power.input[1]))
    onnx.save(model, target)
    return power.name


def finding_of(answer: dict[str, Any]) -> str:
    if answer["pass"] is None:
        return f"nothing is accused: {answer['verdict']}"
    cure = answer["cure"]["call"] if answer["cure"] else "none"
    return f"{answer['site']}, in {answer['pass']}; the cure is {cure}"


def main() -> None:
    model, inputs = map(Path, sys.argv[1:])
    print(f"{model} has {model.stat().st_size / 1e6:.0f} MB")
    for level in ("basic", "all"):
        traced = measured("trace", model, "--optimizer", f"onnxruntime:{level}", "--inputs", inputs)
        acted = sum(1 for each in traced.answer["passes"] if each["rewrites"])
        print(f"level {level}, {traced.answer['steps']} steps of {acted} transformers: {traced}")
    with tempfile.TemporaryDirectory() as folder:
        faulty = Path(folder, "faulty.onnx")
        print(f"planted a fourth power at {plant_fault(model, faulty)}")
        for title, path in {"sound": model, "faulty": faulty}.items():
            found = measured("bisect", path, "--optimizer", "onnxruntime", "--inputs", inputs)
            print(f"bisect, {title}: {found}\n  {finding_of(found.answer)}")


if __name__ == "__main__":
    main()
