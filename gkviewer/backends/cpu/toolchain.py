"""How C compilers are found and called on each system."""

import os
import shlex
import shutil
from dataclasses import dataclass

from gkviewer.runtime.backend import DeviceUnavailable


@dataclass(frozen=True)
class Toolchain:
    """What differs between systems in finding a C compiler and building a shared library with it."""

    advice: str
    suffix: str
    tuning: tuple[str, ...] = ()
    """Flags that fit the code to this processor."""
    is_windows: bool = False

    @property
    def remedy(self) -> str:
        return f"{self.advice}, or name a compiler in CC"

    @property
    def exporting(self) -> str:
        """What stands before a function that is to be called from outside its library."""
        return "__declspec(dllexport) " if self.is_windows else ""

    def linking(self, macros: str) -> list[str]:
        """Python on Windows does not look on the PATH for the compiler's own libraries, so they are linked in."""
        if not self.is_windows:
            return ["-fPIC", "-lm"]
        return ["-static"] if "__MINGW32__" in macros else []

    def commands(self) -> list[list[str]]:
        """The compilers to try, in order. One that CC names has no fallback."""
        setting = os.environ.get("CC", "")
        if setting and shutil.which(setting):  # a path, which may have spaces
            return [[setting]]
        try:
            words = shlex.split(setting.replace("\\", "\\\\") if self.is_windows else setting)
        except ValueError as error:
            raise DeviceUnavailable(f"CC is not a command: {str(error).lower()}", self.remedy) from error
        return [words] if words else [[name] for name in ("cc", "gcc", "clang") if shutil.which(name)]


def toolchain_for(system: str, machine: str) -> Toolchain:
    """By `sys.platform` and `platform.machine()`."""
    if system == "win32":
        # No tuning, since gcc there does not align the stack for the AVX moves that it would then use.
        return Toolchain("put MinGW-w64's gcc on the PATH", ".dll", is_windows=True)
    tuning: tuple[str, ...] = ("-mcpu=native" if machine in ("arm64", "aarch64", "ppc64le") else "-march=native",)
    if machine in ("x86_64", "amd64"):
        # gcc 12 can misalign an array that it puts below the stack pointer, and then store to it with aligned moves.
        # And Intel's tuning leaves half of an AVX-512 register unused, which costs exp and tanh up to a third.
        tuning += ("-mno-red-zone", "-mprefer-vector-width=512")
    if system == "darwin":
        return Toolchain("run `xcode-select --install`", ".dylib", tuning)
    return Toolchain("install gcc or clang", ".so", tuning)
