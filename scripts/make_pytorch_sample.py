"""Packs the cases that the tests use, from those that `export_pytorch_cases.py` saved.

    .venv/bin/python scripts/make_pytorch_sample.py FOLDER

FOLDER has a folder for each kind of case: operators, architectures, programs and training.
"""

import json
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[1] / "tests" / "data" / "pytorch.tar.xz"
ARCHITECTURES = ["llama_dynamic"]
MOST_BYTES = 15_000
"""Of the results of one operator's calls."""


def chosen(folder: Path) -> Iterator[Path]:
    yield from sorted(folder.glob("programs/*"))
    yield from sorted(folder.glob("training/adam[w_]*"))
    yield from (folder / "architectures" / name for name in ARCHITECTURES)
    for case in sorted(folder.glob("operators/*/case.json")):
        if json.loads(case.read_text())["core"] and case.with_name("expected.npz").stat().st_size <= MOST_BYTES:
            yield case.parent


def main() -> None:
    folder = Path(sys.argv[1])
    with tarfile.open(SAMPLE, "w:xz", preset=9) as archive:
        for file in (file for case in chosen(folder) for file in sorted(case.iterdir())):
            member = tarfile.TarInfo(file.relative_to(folder).as_posix())
            member.size = file.stat().st_size
            with file.open("rb") as content:
                archive.addfile(member, content)
    print(f"Wrote {SAMPLE}: {SAMPLE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
