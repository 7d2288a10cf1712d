"""Writing the command that does a thing again."""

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
    usual = choose_passes()
    chosen = usual if options.passes is None else options.passes
    switches = [("--with", name) for name in chosen if name not in usual]
    switches += [("--without", name) for name in usual if name not in chosen]
    pairs = [
        *(switches if len(switches) <= len(chosen) else [("--passes", ",".join(chosen))]),
        *(("--unguard", name) for name in sorted(options.unguard)),
        *(("--rules", str(path)) for path in options.rules),
        *(("--dim", f"{name}={size}") for name, size in options.dims.items()),
        *([("--ranks", str(options.ranks))] if options.ranks else []),
        *(("--replicated", name) for name in sorted(options.replicated)),
    ]
    return [*(word for pair in pairs for word in pair), *["--fast-math"] * options.fast_math]


def flags_for_view(viewpoint: dict[str, Any], theme: str) -> list[str]:
    """What has no flag of its own goes under --details."""
    rest = {key: value for key, value in viewpoint.items() if key not in ("selected", "find")}
    step = rest.pop("step", 0)
    whole_pass = rest.pop("whole_pass", None)
    mode = rest.pop("mode", "text")
    flags = ["--pass", whole_pass] if whole_pass else ["--step", str(step)]
    flags += ["--view", mode] * (mode != "text") + ["--theme", theme] * (theme != "light")
    flags += [flag for key, flag in _OWN_FLAGS.items() if rest.pop(key, False)]
    return flags + (["--details", json.dumps(rest, separators=(",", ":"))] if rest else [])
