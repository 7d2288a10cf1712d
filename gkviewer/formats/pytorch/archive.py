"""The zip file that `torch.export.save` writes: finding its members, and saying what is wrong with any other file."""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from gkviewer.formats.pytorch.advice import CHECKPOINT, EXPORT_AGAIN, HOW_TO_EXPORT
from gkviewer.ir.tensor import FileSpan
from gkviewer.support.errors import GkError

MAX_JSON_BYTES = 2**30
MAX_INFLATED_BYTES = 2**28
"""PyTorch compresses nothing, but a file that was packed again may be."""
_LOCAL_HEADER = struct.Struct("<4s22xHH")
"""Its signature, and the lengths of the name and the extra field that lie between it and the data."""
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, struct.error)


def damaged(cause: str) -> GkError:
    return GkError(f"the archive is damaged: {cause}; copy or export it again")


@contextmanager
def opened(source: Path | io.BytesIO) -> Iterator["Archive"]:
    """Opens a file, or what PyTorch has saved into memory."""
    with source.open("rb") if isinstance(source, Path) else source as file:
        yield Archive(file, source if isinstance(source, Path) else None)


class Archive:
    """The members of one file, by their names below its top folder."""

    def __init__(self, file: IO[bytes], path: Path | None) -> None:
        self.path = path
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._zip = _as_zip(file)
        self._members = {member.filename.partition("/")[2]: member for member in self._zip.infolist()}
        self._require_modest()
        self.model = self._model_name()
        if "byteorder" in self and self.read("byteorder").strip() != b"little":
            raise GkError("its weights are big-endian; export it again on a little-endian machine")

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def size_of(self, name: str) -> int:
        return self._member(name).file_size

    def read(self, name: str) -> bytes:
        member = self._member(name)
        try:
            with self._zip.open(member) as stream:
                return stream.read(member.file_size)
        except _ZIP_ERRORS as error:
            raise damaged(f"{name} cannot be unpacked ({error})") from None

    def json(self, name: str) -> Any:
        if self.size_of(name) > MAX_JSON_BYTES:
            raise GkError(f"{name} is larger than {MAX_JSON_BYTES // 2**30} GiB, which is the limit")
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise damaged(f"{name} is not JSON ({error})") from None
        except RecursionError:
            raise GkError(f"{name} is nested more deeply than JSON can be read") from None

    def span(self, name: str, offset: int) -> FileSpan | None:
        """Where a member's bytes lie from `offset` on, if they can be mapped from the file."""
        member = self._member(name)
        if self.path is None or member.compress_type != zipfile.ZIP_STORED:
            return None
        self._file.seek(max(member.header_offset, 0))
        header = self._file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        start = member.header_offset + _LOCAL_HEADER.size + name_length + extra_length
        if signature != b"PK\3\4" or member.header_offset < 0 or start + member.file_size > self._size:
            raise damaged(f"{name} is not where the list of members says")
        return FileSpan.at(self.path, start + offset)

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self._members:
            raise damaged(f"{name} is missing")
        return self._members[name]

    def _require_modest(self) -> None:
        members = self._zip.infolist()
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise GkError("it is compressed by a method that PyTorch does not use; open the file as PyTorch saved it")
        if sum(member.compress_size for member in members) > self._size:
            raise damaged("its members are larger than the file")
        if sum(member.file_size for member in members if member.compress_type) > MAX_INFLATED_BYTES:
            limit = MAX_INFLATED_BYTES // 2**20
            raise GkError(f"it unpacks to more than {limit} MiB, which is the limit; open the file as PyTorch saved it")

    def _model_name(self) -> str:
        """A package may hold several programs. `torch.export.save` calls its only one `model`."""
        files = [Path(name) for name in self._members if name.startswith("models/") and name.endswith(".json")]
        models = [file.stem for file in files]
        if "model" in models or len(models) == 1:
            return "model" if "model" in models else models[0]
        if models:
            raise GkError(f"it holds {len(models):,} programs; save the one to open with torch.export.save")
        raise self._no_program()

    def _no_program(self) -> GkError:
        paths = self._zip.namelist()
        if any("data/aotinductor/" in path for path in paths):
            return GkError(
                "it is an AOTInductor package, which holds compiled code and no graph; "
                "save the program that it was compiled from with torch.export.save"
            )
        if any(path.endswith("serialized_exported_program.json") for path in paths):
            return GkError(f"it was saved by PyTorch 2.7 or earlier, in a layout that needs pickle; {EXPORT_AGAIN}")
        if "data.pkl" in self:
            return GkError(CHECKPOINT)
        return GkError(f"it is a zip file with no exported program in it; save one with {HOW_TO_EXPORT}")


def _as_zip(file: IO[bytes]) -> zipfile.ZipFile:
    file.seek(0)
    start = file.read(2)
    try:
        return zipfile.ZipFile(file)
    except _ZIP_ERRORS:
        if start == b"PK":
            raise damaged("its list of members is cut off or unreadable") from None
        is_pickle = start.startswith(b"\x80")
        raise GkError(CHECKPOINT if is_pickle else f"it is not a zip file; save one with {HOW_TO_EXPORT}") from None
