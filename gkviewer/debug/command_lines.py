"""Writing out the `gkviewer` command that repeats a run or a picture."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from gkviewer.passes.pipeline import choose_passes
from gkviewer.trace.trace import Options

_OWN_FLAGS = {"whole": "--whole", "ordering": "--ordering"}


def command_line(*arguments: str | Path) -> str:
    """Quoted for this system's shell."""
    words = ["gkviewer"]
    for argument in arguments:
        looks_like_an_option = isinstance(argument, Path) and str(argument).startswith("-")
        words.append(os.path.join(os.curdir, argument) if looks_like_an_option else str(argument))
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def flags_for(options: Options) -> list[str]:
    """The flags that give these options."""
    flags = _pass_flags(options)
    for name in sorted(options.unguard):
        flags += ["--unguard", name]
    for path in options.rules:
        flags += ["--rules", str(path)]
    for name, size in options.dims.items():
        flags += ["--dim", f"{name}={size}"]
    if options.ranks:
        flags += ["--ranks", str(options.ranks)]
    for name in sorted(options.replicated):
        flags += ["--replicated", name]
    if options.fast_math:
        flags.append("--fast-math")
    return flags


def _pass_flags(options: Options) -> list[str]:
    """The passes as changes to the default ones, or as a list if that is shorter."""
    if options.optimizer:
        lists = {"--passes": options.passes, "--without": sorted(options.skipped)}
        switches = [(flag, ",".join(names)) for flag, names in lists.items() if names]
        return ["--optimizer", options.optimizer, *(word for switch in switches for word in switch)]
    usual = choose_passes()
    chosen = usual if options.passes is None else options.passes
    switches = [("--with", name) for name in chosen if name not in usual]
    switches += [("--without", name) for name in usual if name not in chosen]
    if len(switches) > len(chosen):
        return ["--passes", ",".join(chosen)]
    return [word for switch in switches for word in switch]


def flags_for_view(viewpoint: dict[str, Any], theme: str) -> list[str]:
    """The flags of `shot` that draw a view, given as JSON. What has no flag of its own goes under --details."""
    rest = {key: value for key, value in viewpoint.items() if key not in ("selected", "find")}
    step = rest.pop("step", 0)
    whole_pass = rest.pop("whole_pass", None)
    mode = rest.pop("mode", "text")
    flags = ["--pass", whole_pass] if whole_pass else ["--step", str(step)]
    if mode != "text":
        flags += ["--view", mode]
    if theme != "light":
        flags += ["--theme", theme]
    flags += [flag for key, flag in _OWN_FLAGS.items() if rest.pop(key, False)]
    if rest:
        flags += ["--details", json.dumps(rest, separators=(",", ":"))]
    return flags
