"""Runs the ONNX standard's operator tests from the installed onnx package, and prints what does not pass."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gkviewer.backends.registry import open_device
from tests.emulation.device import emulated_gpu
from tests.ops.onnx_standard import LEAST_SHARE, Verdict, judge, standard_cases, with_constant_settings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="numpy", choices=["numpy", "emulated", "gpu"])
    parser.add_argument("--constants", action="store_true", help="give shapes and axes as initializers, not inputs")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth test")
    parser.add_argument("names", nargs="*", help="take only the tests whose names contain one of these")
    options = parser.parse_args()
    device = emulated_gpu() if options.device == "emulated" else open_device(options.device)
    cases = [case for case in standard_cases() if any(part in case.name for part in options.names or [""])]
    counts: Counter[Verdict] = Counter()
    for case in [*filter(None, map(with_constant_settings, cases) if options.constants else cases)][:: options.every]:
        verdict, why = judge(case, device)
        counts[verdict] += 1
        if verdict is not Verdict.PASSED:
            print(f"{verdict}: {case.name}: {why}".removesuffix(": "), flush=True)
    share = counts[Verdict.PASSED] / max(counts.total(), 1)
    print(
        f"{share:.1%} of {counts.total():,} on {options.device}",
        *(f"{counts[each]} {each}" for each in Verdict),
        sep="; ",
    )
    return int(counts[Verdict.WRONG] > 0 or (share < LEAST_SHARE and not options.names))


if __name__ == "__main__":
    sys.exit(main())
