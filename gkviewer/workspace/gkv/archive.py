"""The zip of a saved file, read within limits."""

import io
import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec
import numpy as np

from gkviewer.ir.tensor import FileSpan
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size, one_line
from gkviewer.workspace.gkv import limits
from gkviewer.workspace.gkv.limits import Damaged, Oversized

MANIFEST = "manifest.json"
TRACE = "trace.json"
RESULTS = "results.json"
VIEW = "view.json"
CONSTANTS = "constants.bin"
WEIGHTS = "weights.bin"
CHUNK_BYTES = 2**22
_MAX_BYTES = {MANIFEST: limits.MAX_MANIFEST_BYTES, VIEW: limits.MAX_VIEW_BYTES}
_LOCAL_HEADER = struct.Struct("<26xHH")
"""Of a member. It ends with the lengths of the two fields that lie between it and the data."""
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError, struct.error)
_Record = TypeVar("_Record")


class ByteRange(NamedTuple):
    """Where the weights lie in the file."""

    start: FileSpan
    size: int
    crc: int


class _File(io.BufferedReader):
    """Limits the size of a zip's directory. ZipFile would parse one of any size, and asks for it in one read."""

    is_opening = True

    def read(self, size: int | None = -1) -> bytes:
        if self.is_opening and (size or 0) > limits.MAX_DIRECTORY_BYTES:
            raise Oversized(
                f"its list of members is longer than {byte_size(limits.MAX_DIRECTORY_BYTES)}, which is the limit"
            )
        return super().read(size)


class Archive:
    """Reads the members of an open .gkv file, and refuses any that is malformed or over its limit."""

    def __init__(self, path: Path, file: _File) -> None:
        self._start = FileSpan.at(path, 0)
        self._file = file
        self._zip = ZipFile(file)
        file.is_opening = False

    def __contains__(self, name: str) -> bool:
        return name in self._zip.namelist()

    def _member(self, name: str) -> ZipInfo:
        if name not in self:
            raise Damaged(f"it has no {name}")
        member = self._zip.getinfo(name)
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Damaged(f"{name} is encrypted, or packed by a method other than deflate")
        if member.header_offset < 0:
            raise Damaged(f"{name} lies outside the file")
        return member

    def content(self, name: str) -> bytes:
        member = self._member(name)
        most = _MAX_BYTES.get(name, limits.MAX_MEMBER_BYTES)
        if member.file_size > most:
            raise Oversized(f"{name} unpacks to {byte_size(member.file_size)}, and the limit is {byte_size(most)}")
        with self._zip.open(member) as stream:
            return stream.read(member.file_size + 1)  # with no size, it would inflate past the one that is stated

    def record(self, name: str, kind: type[_Record]) -> _Record:
        text = self.content(name)
        if text.count(b"[") + text.count(b"{") > limits.MAX_CONTAINERS:
            raise Oversized(f"{name} has more than {limits.MAX_CONTAINERS:,} arrays and objects")
        if text.count(b",") > limits.MAX_VALUES:
            raise Oversized(f"{name} has more than {limits.MAX_VALUES:,} values")
        try:
            return msgspec.json.decode(text, type=kind)
        except RecursionError:
            raise Oversized(f"{name} is nested more than {limits.MAX_DEPTH} deep") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Damaged(f"{name}: {one_line(str(error), 200)}") from None

    def weights(self) -> ByteRange | None:
        if WEIGHTS not in self:
            return None
        member = self._member(WEIGHTS)
        if member.compress_type != ZIP_STORED:
            raise Damaged(f"{WEIGHTS} is packed, and must be stored as it is")
        self._file.seek(member.header_offset)
        offset = member.header_offset + _LOCAL_HEADER.size
        offset += sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size)))
        if member.file_size != member.compress_size or offset + member.file_size > self._file.seek(0, io.SEEK_END):
            raise Damaged(f"{WEIGHTS} lies outside the file")
        return ByteRange(FileSpan(self._start.path, offset, self._start.stamp), member.file_size, member.CRC)

    def verify_weights(self) -> None:
        """Reading them to the end checks their CRC."""
        if self.weights():
            with self._zip.open(WEIGHTS) as stream:
                while stream.read(CHUNK_BYTES):
                    pass


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    """Whatever goes wrong with the zip is a GkError, which does not name the file."""
    try:
        if not path.is_file():
            raise GkError("this is not a regular file" if path.exists() else "there is no such file")
        with _File(io.FileIO(path)) as file:
            if file.read(2) != b"PK":
                raise GkError("this is not saved work, which is a zip" if file.tell() else "the file is empty")
            try:
                archive = Archive(path, file)
            except _ZIP_ERRORS:
                raise Damaged("its list of members cannot be read, as when a copy is cut short") from None
            yield archive
    except OSError as error:
        raise GkError(f"cannot be read: {error.strerror or error}") from error
    except _ZIP_ERRORS as error:
        raise Damaged(one_line(str(error), 200) or "it is cut short") from error


def json_bytes(record: object) -> bytes:
    try:
        return msgspec.json.encode(record, enc_hook=_plain)
    except UnicodeEncodeError:  # a file's name need not be Unicode
        return json.dumps(msgspec.to_builtins(record, enc_hook=_plain), ensure_ascii=False).encode(errors="replace")


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise GkError(f"a {type(value).__name__} has no saved form")
