"""The cost model's figures for this machine's card, which the self-test fits.

They shape only the estimates that are shown. The passes decide by the reference figures, so that a graph has the same
trace on every machine.
"""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from gkviewer.codegen.cost import DeviceRates, reference_rates
from gkviewer.runtime.cache import cache_folder
from gkviewer.support.files import replacing


@dataclass(frozen=True)
class Calibration:
    hardware: str
    date: str
    rates: DeviceRates


def calibration_path() -> Path:
    return cache_folder().with_name("calibration.json")


def save_calibration(calibration: Calibration) -> None:
    with replacing(calibration_path()) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(calibration)))


def load_calibration() -> Calibration | None:
    """None if there is none. As with any file of the cache, a damaged one counts as none."""
    try:
        return msgspec.json.decode(calibration_path().read_bytes(), type=Calibration)
    except (OSError, msgspec.DecodeError):
        return None


def shown_rates() -> DeviceRates:
    calibration = load_calibration()
    return calibration.rates if calibration else reference_rates()
