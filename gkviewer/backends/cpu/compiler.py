"""Building C with the system's compiler, into shared libraries that are cached on disk."""

import ctypes
import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

from gkviewer.backends.cpu.toolchain import Toolchain, toolchain_for
from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.source import KernelSource
from gkviewer.runtime.backend import DeviceUnavailable, Progress
from gkviewer.runtime.cache import cache_entry, is_whole, note_use, seal, writing
from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line

REMEDY = toolchain_for(sys.platform, platform.machine()).remedy
MAX_BATCH = 24
"""Kernels in one library. Starting the compiler costs as much as a few of them do."""
# No FMA contraction: a multiplication must round alike everywhere, or x - max(x) could be negative at the maximum.
_FLAGS = ["-O2", "-fopenmp-simd", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-w"]
_WITHOUT_VECTORS = ("-fno-openmp-simd", "-fno-tree-vectorize")


class CompilerError(GkError):
    """The C compiler could not be started, or refused the source."""


class CCompiler:
    """Turns kernels into functions that can be called, compiling only those that the cache lacks."""

    def __init__(self, toolchain: Toolchain | None = None) -> None:
        self._toolchain = toolchain = toolchain or toolchain_for(sys.platform, platform.machine())
        self._addresses: dict[KernelSource, int] = {}
        failures: list[GkError] = []
        # A compiler may be only a stub, as on a new Mac, or too old to know this processor.
        for command, tuning in product(toolchain.commands(), (toolchain.tuning, ())):
            self._command = command
            self._flags = [*_FLAGS, *tuning]
            try:
                self._identity = self._run(["-E", "-dM"], "")
                """Its predefined macros, which tell its version and this processor's instructions."""
            except GkError as error:
                failures.append(error)
                continue
            if "#define" in self._identity:
                return
            failures.append(DeviceUnavailable(f"{command[0]} is not a C compiler", toolchain.remedy))
        raise failures[0] if failures else DeviceUnavailable("there is no C compiler", toolchain.remedy)

    def library(self, text: str, flags: Sequence[str] = ()) -> ctypes.CDLL:
        """`flags` come after the usual ones, and must always be the same for one text."""
        path = self.built(text, flags)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            if not path.exists():  # another process has just pruned it
                return self.library(text, flags)
            raise GkError(f"a kernel cannot be loaded ({error}); set GKVIEWER_CACHE to another folder") from error

    def built(self, text: str, flags: Sequence[str] = ()) -> Path:
        path = self._entry(self._toolchain.suffix, text)
        if is_whole(path):
            return path
        try:
            with writing(path) as draft:
                self._run(
                    [*flags, "-shared", "-o", str(draft)], text, self._toolchain.linking(self._identity), draft.parent
                )
        except GkError:
            if not is_whole(path):  # Windows will not replace one that another process has just built and loaded
                raise
        else:
            seal(path)
        return path

    def addresses(self, sources: Iterable[KernelSource], threads: int, progress: Progress) -> dict[KernelSource, int]:
        """Of each kernel's function. Those that are in no cached library are compiled."""
        missing = [
            source for source in dict.fromkeys(sources) if source not in self._addresses and not self._load(source)
        ]
        count = max(min(threads, len(missing)), -(-len(missing) // MAX_BATCH))
        with ThreadPoolExecutor(threads) as compilers:
            batches = [compilers.submit(self._build, missing[first::count]) for first in range(count)]
            try:
                for done, batch in enumerate(batches):
                    progress(f"Compiling kernel {done * len(missing) // count + 1} of {len(missing)}")
                    batch.result()
            finally:
                compilers.shutdown(cancel_futures=True)
        return self._addresses

    def _entry(self, suffix: str, text: str) -> Path:
        return cache_entry(suffix, self._command, self._identity, self._flags, text)

    def _load(self, source: KernelSource) -> bool:
        """A kernel's entry in the cache names the library that holds it."""
        entry = self._entry(".in", source.text)
        with suppress(OSError, AttributeError, ValueError):
            if is_whole(library := entry.with_name(entry.read_text())):
                self._keep(source, ctypes.CDLL(str(library)), entry)
                note_use(entry)
        return source in self._addresses

    def _keep(self, source: KernelSource, library: ctypes.CDLL, entry: Path) -> None:
        self._addresses[source] = ctypes.cast(getattr(library, f"kernel_{entry.stem}"), ctypes.c_void_p).value or 0

    def _build(self, sources: Sequence[KernelSource]) -> None:
        entries = {source: self._entry(".in", source.text) for source in sources}
        head = f"{self._toolchain.exporting}void kernel_"
        code = "\n".join(s.code.replace(f"void {s.name}(", f"{head}{entries[s].stem}(") for s in sources)
        text = C.prelude(code) + code
        try:
            library = self.library(text)
        except CompilerError as error:
            # gcc 12's vectoriser crashes on some loops that mix 16-bit loads with masks. Only that kernel goes without.
            if "internal compiler error" not in str(error):
                raise
            if len(sources) > 1:
                for source in sources:
                    self._build([source])
                return
            library = self.library(text, _WITHOUT_VECTORS)
        for source, entry in entries.items():
            self._keep(source, library, entry)
            with writing(entry) as draft:
                draft.write_text(self._entry(self._toolchain.suffix, text).name)

    def _run(self, options: list[str], text: str, libraries: Sequence[str] = (), scratch: Path | None = None) -> str:
        """`scratch` is for the compiler's own temporary files, which it leaves behind if it is killed."""
        environment = os.environ | {"TMPDIR": str(scratch)} if scratch else None
        command = [*self._command, *self._flags, *options, "-x", "c", "-", *libraries]
        name = self._command[0]
        try:
            done = subprocess.run(
                command,
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=environment,
                check=False,
            )
        except OSError as error:
            raise CompilerError(f"the C compiler {name} cannot be started: {error.strerror}") from error
        if done.returncode:
            lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise CompilerError(f"the C compiler {name} failed: {one_line(cause.strip(), 300)}")
        return done.stdout
