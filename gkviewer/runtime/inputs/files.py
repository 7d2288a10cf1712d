"""Reading the user's inputs from NumPy's files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from gkviewer.ir.types import Array
from gkviewer.runtime.memory import require_memory
from gkviewer.support.errors import GkError


def read_npz(path: Path) -> dict[str, Array]:
    """The arrays of an .npz by name. The one array of an .npy is the first input."""
    try:
        if _is_npy(path):
            return {"arr_0": _read_npy(path)}
        with zipfile.ZipFile(path) as archive:
            require_memory(sum(entry.file_size for entry in archive.infolist()), "its arrays")
        with np.load(path, allow_pickle=False) as arrays:
            return {key: np.asarray(arrays[key]) for key in arrays if not key.startswith(("out/", "state/"))}
    except FileNotFoundError:
        raise GkError(f"{path}: there is no such file") from None
    except OSError as error:
        raise GkError(f"{path}: cannot be read: {error.strerror or error}") from error
    except zipfile.BadZipFile:
        raise GkError(f"{path}: this is not an .npz or .npy file, or it is cut short") from None
    except (GkError, ValueError, EOFError, MemoryError, zlib.error) as error:
        raise GkError(f"{path}: {error}") from None


def is_npz(path: Path) -> bool:
    """Whether the file is an archive of NumPy's arrays, whatever its name. Saved work and models can be ZIPs too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def _is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def _read_npy(path: Path) -> Array:
    """It is mapped first, so that a header which claims more than the file holds allocates nothing."""
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    require_memory(mapped.nbytes, "its values")
    return np.array(mapped)
