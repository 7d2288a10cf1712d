"""Telling PyTorch's zip files apart by their members' names, since people give them all kinds of extension."""

import zipfile
from pathlib import Path


def is_program(file: Path) -> bool:
    """Whether `torch.export.save` wrote it."""
    return "archive_format" in _members(file)


def is_checkpoint(file: Path) -> bool:
    """Whether `torch.save` or TorchScript wrote it, or its extension says so."""
    return file.suffix.lower() in (".pt", ".pth", ".ckpt") or "data.pkl" in _members(file)


def _members(file: Path) -> set[str]:
    """Their names below the top folder. A file that is no zip has none."""
    try:
        with zipfile.ZipFile(file) as archive:
            return {name.partition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return set()
