"""macOS and Windows, as far as they can be simulated."""

import ctypes
import os
import queue
import shutil
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import pytest

from gkviewer.backends.cpu import backend
from gkviewer.backends.cpu import compiler as c_compiler
from gkviewer.backends.cpu.compiler import CCompiler
from gkviewer.backends.cpu.thread_pool import ThreadPool, thread_count
from gkviewer.backends.cpu.toolchain import toolchain_for
from gkviewer.runtime.backend import DeviceUnavailable, silently
from gkviewer.runtime.lowering import lower
from gkviewer.support import machine
from gkviewer.support.errors import GkError
from gkviewer.workers import worker
from tests.support import trace_of

MINGW = "x86_64-w64-mingw32-gcc"
ANSWER = "int answer(void) { return 42; }"
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="it needs gcc")


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


@needs_gcc
def test_a_stub_is_passed_over_and_so_is_tuning_that_a_compiler_refuses(tmp_path, monkeypatch):
    program(tmp_path, "cc", "echo 'no developer tools were found' >&2; exit 1")
    program(tmp_path, "gcc", f'case "$*" in *-mcpu=native*) exit 1;; esac; exec {shutil.which("gcc")} "$@"')
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert CCompiler(toolchain_for("darwin", "arm64")).library(ANSWER).answer() == 42


@pytest.mark.parametrize(("system", "advice"), [("darwin", "xcode-select"), ("win32", "MinGW"), ("linux", "gcc or")])
def test_the_advice_for_no_compiler_fits_the_system(system, advice, tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DeviceUnavailable, match=advice):
        CCompiler(toolchain_for(system, "arm64"))


def test_cc_may_be_a_path_with_spaces_and_backslashes(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", r'"C:\Program Files\gcc.exe" -IC:\include')
    assert toolchain_for("win32", "AMD64").commands() == [[r"C:\Program Files\gcc.exe", r"-IC:\include"]]
    monkeypatch.setenv("CC", path := str(program(tmp_path / "my tools", "cc", "")))
    assert toolchain_for("linux", "x86_64").commands() == [[path]]


@needs_gcc
def test_a_library_that_another_process_has_just_loaded_need_not_be_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("GKVIEWER_CACHE", str(tmp_path))
    writing = c_compiler.writing

    @contextmanager
    def overtaken(path):
        with writing(path) as draft:
            yield draft
        c_compiler.seal(path)
        raise GkError("Access is denied")

    monkeypatch.setattr(c_compiler, "writing", overtaken)
    assert CCompiler().library(ANSWER).answer() == 42


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which(MINGW), reason="it needs the MinGW-w64 cross compiler")
def test_kernels_build_as_dlls_that_need_only_windows_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", MINGW)
    monkeypatch.setenv("GKVIEWER_CACHE", str(tmp_path))
    monkeypatch.setattr(ctypes, "CDLL", lambda path: mock.MagicMock())
    monkeypatch.setattr(CCompiler, "_keep", lambda *arguments: None)
    compiler = CCompiler(toolchain_for("win32", "AMD64"))
    trace = trace_of("x: f16[8, 64] = Input()\ny: f64[9] = Input()\nOutput(Softmax(Erf(x)), Pow(Sqrt(y), Tanh(y)))")
    ThreadPool(compiler, 1)
    compiler.addresses([launch.c for launch in lower(trace.graph).launches], 1, silently)
    tables = subprocess.check_output([MINGW.replace("gcc", "objdump"), "-p", *tmp_path.rglob("*.dll")], text=True)
    assert "] work" in tables
    assert "] kernel_" in tables
    needed = {line.split()[-1].lower() for line in tables.splitlines() if "DLL Name" in line}
    assert needed <= {"kernel32.dll", "msvcrt.dll"}


def test_a_mac_names_its_processor_and_counts_its_cores(tmp_path, monkeypatch):
    program(tmp_path, "sysctl", "echo Apple M2")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delenv("GKVIEWER_THREADS", raising=False)
    assert (backend._processor(), thread_count()) == ("Apple M2", os.cpu_count())


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_only_linux_is_asked_for_a_display_and_libraries(system, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(machine, "_loads", lambda library: False)
    monkeypatch.setattr(sys, "platform", system)
    assert machine.has_display()
    assert machine.missing_libraries() == []


def test_on_windows_a_worker_has_no_console_and_is_ended_with_its_children(monkeypatch):
    windows = mock.MagicMock(CREATE_NEW_PROCESS_GROUP=0x200, CREATE_NO_WINDOW=0x8000000)
    windows.Popen.return_value.configure_mock(pid=77, returncode=None)
    monkeypatch.setattr(worker, "subprocess", windows)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.delattr(os, "killpg", raising=False)
    started = worker.Worker()
    started.start()
    started.close()
    assert windows.Popen.call_args.kwargs["creationflags"] == 0x8000200
    assert windows.run.call_args.args == (["taskkill", "/F", "/T", "/PID", "77"],)


def test_a_job_that_reads_standard_input_finds_it_empty():
    started, answers = worker.Worker(), queue.Queue()
    started.submit(worker.Request(ReadInput(), None, lambda request, *answer: answers.put(answer)))
    try:
        assert answers.get(timeout=60) == ("result", "")
    finally:
        started.close()


class ReadInput(worker.Job):
    def run(self, report):
        return sys.stdin.read()
