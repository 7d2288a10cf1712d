"""Our end of one ssh process, in which the host's gkviewer serves a request."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import msgspec

from gkviewer.ir.types import Array
from gkviewer.remote import protocol
from gkviewer.remote.arrays import array_of, size_of
from gkviewer.remote.build import this_build
from gkviewer.remote.install import INSTALLED_AT
from gkviewer.remote.packing import Parcel
from gkviewer.remote.ssh import ssh_command
from gkviewer.selftest.results import SelfTestReport
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size, one_line
from gkviewer.workspace.gkv.archive import json_bytes

PROGRAM_VARIABLE = "GKVIEWER_ON_HOST"
_USUAL_PLACES = f'"{INSTALLED_AT}/bin/gkviewer" gkviewer "$HOME/.local/bin/gkviewer"'
"""A command that ssh starts often lacks the user's own PATH."""
_NOT_FOUND = 127
_UNKNOWN_OPTION = 2
_SSH_FAILED = 255
_KILLED_BY = 128
"""sh adds a signal's number to this."""
_MOST_BANNER_LINES = 10_000
_EXIT_SECONDS = 5


def _launcher() -> str:
    chosen = os.environ.get(PROGRAM_VARIABLE)
    places = shlex.quote(chosen) if chosen else _USUAL_PLACES
    start = 'if command -v "$each" >/dev/null; then "$each" --serve; exit $?; fi'
    return f"for each in {places}; do {start}; done; exit {_NOT_FOUND}"


@contextmanager
def connected(host: str) -> Iterator["Connection"]:
    """However the block ends, ssh does, and the host stops its work once it sees that."""
    command = ssh_command(host, _launcher())
    with tempfile.TemporaryFile() as complaints:  # no pipe, since an ssh that stays on as a master would hold it open
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=complaints)
        connection = Connection(host, process, complaints)
        try:
            connection.greet()
            yield connection
        finally:
            connection.close()


class Connection:
    """Sends a request with its files, and reads the replies. Whatever goes wrong is a GkError that names the host."""

    def __init__(self, host: str, process: "subprocess.Popen[bytes]", complaints: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self.host = host
        self._process = process
        self._to_host = process.stdin
        self._from_host = process.stdout
        self._complaints = complaints
        self._writing = threading.Lock()
        self._closed = threading.Event()

    def greet(self) -> None:
        """Waits for the host's gkviewer, past whatever its shell prints on starting."""
        for _ in range(_MOST_BANNER_LINES):
            line = self._from_host.readline(protocol.CHUNK_BYTES)
            if not line:
                raise GkError(self._why_not_started())
            if protocol.GREETING in line:
                break
        else:
            raise GkError(f"{self.host} prints other things than gkviewer's answer; see its shell's start-up files")
        build = line.partition(protocol.GREETING)[2].decode(errors="replace").strip()
        if build != this_build():
            raise GkError(f"{self.host} has gkviewer {one_line(build, 40)}, and this is {this_build()}; {self._remedy}")
        threading.Thread(target=self._beat, name="gkviewer heartbeat", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._process.kill()
        with self._writing, suppress(OSError), self._process:  # which closes its pipes, and waits
            pass

    def ask(
        self, request: protocol.Request, parcel: Parcel, report: SelfTestReport
    ) -> tuple[protocol.Answer, dict[str, Array]]:
        try:
            with self._writing:  # a beat must not land among the files
                self._write(json_bytes(request) + b"\n")
                self._send_files(parcel, report)
            while isinstance(reply := self._reply(), protocol.Progress):
                report(f"{self.host}: {one_line(reply.event, 200)}" if isinstance(reply.event, str) else reply.event)
            if not isinstance(reply, protocol.Answer):
                raise ValueError("it asked for files again")
            return reply, {header.name: array_of(header, self._read(size_of(header))) for header in reply.arrays}
        except (BrokenPipeError, EOFError):
            raise GkError(self._why_ended()) from None
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            raise GkError(f"the answer of {self.host} cannot be read: {one_line(str(error), 200)}") from None

    def _send_files(self, parcel: Parcel, report: Callable[[str], None]) -> None:
        wanted = self._reply()
        if not (isinstance(wanted, protocol.Wanted) and parcel.sizes.keys() >= set(wanted.files)):
            raise ValueError("it did not ask for the files that it was offered")
        total = sum(parcel.sizes[name] for name in wanted.files)
        sent = 0
        told = None
        for name in wanted.files:
            content = memoryview(parcel.contents[name]())
            for start in range(0, len(content), protocol.CHUNK_BYTES):
                if told != (percent := 100 * sent // total):
                    report(f"Sending {byte_size(total)} to {self.host}: {percent}%")
                    told = percent
                chunk = content[start : start + protocol.CHUNK_BYTES]
                self._write(chunk)
                sent += len(chunk)

    def _write(self, content: bytes | memoryview) -> None:
        try:
            self._to_host.write(content)
            self._to_host.flush()
        except OSError:
            self._reply()  # it may have said why it stopped listening
            raise EOFError from None

    def _reply(self) -> protocol.Reply:
        line = self._from_host.readline(protocol.MAX_LINE_BYTES)
        if len(line) == protocol.MAX_LINE_BYTES:
            raise ValueError(f"it is longer than {byte_size(protocol.MAX_LINE_BYTES)}, which is the limit")
        if not line.endswith(b"\n"):
            raise EOFError
        reply: protocol.Reply = msgspec.json.decode(line, type=protocol.Reply)
        if isinstance(reply, protocol.Failed):
            raise GkError(f"on {self.host}: {one_line(reply.message, 2000)}")
        return reply

    def _read(self, size: int) -> bytearray:
        """In chunks, so that it is the bytes that take memory, and not the size that was claimed."""
        content = bytearray()
        while len(content) < size:
            chunk = self._from_host.read(min(size - len(content), protocol.CHUNK_BYTES))
            if not chunk:
                raise EOFError
            content += chunk
        return content

    def _beat(self) -> None:
        while not self._closed.wait(protocol.BEAT_SECONDS):
            try:
                with self._writing:
                    self._to_host.write(b"\n")
                    self._to_host.flush()
            except (OSError, ValueError):
                return

    @property
    def _remedy(self) -> str:
        if chosen := os.environ.get(PROGRAM_VARIABLE):
            return f"{PROGRAM_VARIABLE} names {chosen}; unset it, and run: gkviewer install --host {self.host}"
        return f"run: gkviewer install --host {self.host}"

    def _ending(self) -> tuple[int | None, str]:
        """ssh's exit status, and the last lines that it or the host complained in."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._complaints.seek(max(self._complaints.seek(0, os.SEEK_END) - 4096, 0))
        lines = self._complaints.read().decode(errors="replace").strip().splitlines()
        return self._process.returncode, one_line(" ".join(line.strip() for line in lines[-2:]), 400).rstrip(".")

    def _why_not_started(self) -> str:
        status, complaint = self._ending()
        if status == _SSH_FAILED:
            cause = complaint or "it gave no reason"
            return f"ssh could not connect to {self.host} ({cause}); try `ssh {self.host}` in a terminal"
        if status == _NOT_FOUND:
            return f"gkviewer is not installed on {self.host}; {self._remedy}"
        if status == _UNKNOWN_OPTION:
            return f"{self.host} has an older gkviewer, which takes no remote runs; {self._remedy}"
        return f"gkviewer did not start on {self.host} ({complaint or f'status {status}'}); {self._remedy}"

    def _why_ended(self) -> str:
        status, complaint = self._ending()
        if status is None or status < 0 or status == _SSH_FAILED:
            return f"the connection to {self.host} was lost" + (f" ({complaint})" if complaint else "")
        if sys.platform != "win32" and status == _KILLED_BY + signal.SIGKILL:
            return f"gkviewer was killed on {self.host}, most likely for want of memory"
        return f"gkviewer stopped on {self.host} ({complaint or f'status {status}'})"
