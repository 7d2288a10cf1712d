"""The host's end: `gkviewer --serve` answers one request on its standard streams, and ends with the connection."""

import hashlib
import io
import os
import select
import signal
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from gkviewer.onnx_writer.store import is_stored, prune, store_folder
from gkviewer.remote import protocol
from gkviewer.remote.answers import answer_to
from gkviewer.remote.arrays import bytes_of
from gkviewer.remote.build import this_build
from gkviewer.support.drafts import clear_dead_drafts
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing
from gkviewer.support.streams import take_standard_streams
from gkviewer.workspace.gkv.archive import json_bytes


class _WatchedStream(io.RawIOBase):
    """Raises EOFError once the sender has gone. A laptop that falls asleep closes nothing, and only falls silent."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        is_ready = select.select([self._stream], [], [], protocol.SILENCE_SECONDS)[0]
        size = os.readv(self._stream.fileno(), [buffer]) if is_ready else 0
        if not size:
            raise EOFError
        return size


class _Server:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests = io.BufferedReader(_WatchedStream(requests))
        self._replies = replies

    def serve(self) -> None:
        self._replies.write(protocol.GREETING + this_build().encode() + b"\n")
        self._replies.flush()
        while (line := self._requests.readline()) == b"\n":
            pass
        try:
            request = msgspec.json.decode(line, type=protocol.Request)
            folder = self._gather(request.files)
            threading.Thread(target=self._end_with_connection, daemon=True).start()
            answer, arrays = answer_to(request, folder, lambda event: self._send(protocol.Progress(event)))
            self._send(answer, map(bytes_of, arrays))
        except (EOFError, BrokenPipeError):
            raise
        except GkError as error:
            self._send(protocol.Failed(str(error)))
        except MemoryError:
            self._send(protocol.Failed("there is not enough memory"))
        except Exception as error:
            traceback.print_exception(error)
            self._send(protocol.Failed(f"an internal error, which is worth reporting: {type(error).__name__}: {error}"))

    def _send(self, reply: protocol.Reply, contents: Iterable[memoryview] = ()) -> None:
        self._replies.write(json_bytes(reply) + b"\n")
        self._replies.writelines(contents)
        self._replies.flush()

    def _gather(self, sizes: dict[str, int]) -> Path:
        """Has the files that the store lacks sent, and returns its folder."""
        folder = store_folder()
        clear_dead_drafts(folder)
        wanted = [name for name, size in sizes.items() if not is_stored(folder / name, size)]
        prune()
        self._send(protocol.Wanted(wanted))
        for name in wanted:
            self._receive(folder / name, sizes[name])
        return folder

    def _receive(self, file: Path, size: int) -> None:
        digest = hashlib.sha256()
        with replacing(file, tidy=False) as draft, draft.open("wb") as stream:
            for start in range(0, size, protocol.CHUNK_BYTES):
                chunk = self._requests.read(min(size - start, protocol.CHUNK_BYTES))
                digest.update(chunk)
                stream.write(chunk)
            if not digest.hexdigest().startswith(file.stem):
                raise GkError("a weight or an input changed while it was being sent; try again")

    def _end_with_connection(self) -> None:
        """Kills this process and the compilers that it has started."""
        with suppress(EOFError, OSError):
            while True:
                self._requests.raw.read(protocol.CHUNK_BYTES)
        os.killpg(0, signal.SIGKILL)


def serve() -> None:
    with suppress(PermissionError):  # the leader of a session has a group of its own already
        os.setpgid(0, 0)
    with suppress(EOFError, BrokenPipeError):
        _Server(*take_standard_streams()).serve()
