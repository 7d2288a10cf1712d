"""A virtual environment for each CUDA extra, kept in the user's cache, whose processes run on the simulated driver."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from tests.simulated_cuda import settings

EXTRAS = ("cuda12", "cuda13")
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
UV = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]))
# These would lead to another Python's packages, to a system's toolkit, or into the pytest that started the process.
NOT_INHERITED = ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_", "PYTEST_")


def why_unsupported():
    """Why the simulated driver cannot work on this machine, or None if it can."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the simulated CUDA driver needs Linux on x86-64"
    for program in ("g++", "nm"):
        if shutil.which(program) is None:
            return f"the simulated CUDA driver needs {program}"
    if UV is None:
        return "the simulated CUDA driver needs uv: run scripts/setup --dev"
    return None


@dataclass(frozen=True)
class Environment:
    """The checkout, installed with one CUDA extra and the tools for tests."""

    extra: str
    folder: Path

    @property
    def python(self):
        return self.folder / "bin" / "python"

    @property
    def site_packages(self):
        return next(self.folder.glob("lib/python*/site-packages"))

    @property
    def driver(self):
        return self.folder / "simulated_driver" / "libcuda.so.1"

    def variables(self):
        """The environment variables with which a process, and each that it starts, runs on the simulated driver."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        # The self-test keeps its fit in the cache, and a fit to the simulation must not replace that of a real card.
        inherited.setdefault("GKVIEWER_CACHE", str(self.folder.with_name("cache")))
        return inherited | {
            "PATH": os.pathsep.join([str(self.python.parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join([str(HERE / "startup"), str(ROOT)]),
            "CUDA_CACHE_DISABLE": "1",  # NVRTC would keep a cache of its own through the driver
            settings.DRIVER_LIBRARY: str(self.driver),
        }

    def run(self, *arguments, variables=None):
        """Runs the environment's Python with these arguments, in the checkout."""
        command = [self.python, *map(str, arguments)]
        variables = self.variables() | (variables or {})
        return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, check=False)

    def pip(self, command, *arguments):
        _check(UV, "pip", command, "--quiet", "--python", self.python, *arguments)

    def copy_to(self, folder):
        """A copy for a test to add packages to or take them from. Its files are hard links, so none may be edited."""
        shutil.copytree(self.folder, folder, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        return Environment(self.extra, folder)


def prepared(extra):
    """The environment for an extra. It is installed on first use, and afresh whenever its requirements change."""
    import fcntl  # not on Windows, where this module is still imported

    folder = user_cache_path("gkviewer") / "simulated_cuda" / f"{extra}-{_digest(ROOT)}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    environment = Environment(extra, folder)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers share the environment
        _install(environment)
        _build_driver(environment)
    return environment


def _install(environment):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [environment.extra, "dev"]
    requirements = [project["dependencies"], *(project["optional-dependencies"][name] for name in extras)]
    digest = _digest(sys.version, requirements)
    stamp = environment.folder / "installed"
    if _is_stamped(stamp, digest):
        return
    print(f"Installing the {environment.extra} extra into {environment.folder}", file=sys.stderr)
    shutil.rmtree(environment.folder, ignore_errors=True)
    _check(UV, "venv", "--quiet", "--python", sys.executable, environment.folder)
    environment.pip("install", "--compile-bytecode", "--editable", f"{ROOT}[{','.join(extras)}]")
    stamp.write_text(digest)


def _build_driver(environment):
    sources = [HERE / "driver.cpp", *sorted((HERE / "include").rglob("*.h"))]
    digest = _digest(*(path.read_text() for path in sources))
    stamp = environment.driver.with_name("built")
    if _is_stamped(stamp, digest):
        return
    environment.driver.parent.mkdir(exist_ok=True)
    environment.driver.unlink(missing_ok=True)  # a running process may have the old one loaded
    includes = [f"-I{folder}" for folder in (HERE / "include", *environment.site_packages.glob("nvidia/*/include"))]
    linking = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    _check("g++", "-std=c++17", "-O1", *includes, sources[0], *linking, "-ldl", "-o", environment.driver)
    stamp.write_text(digest)


def _is_stamped(stamp, digest):
    return stamp.exists() and stamp.read_text() == digest


def _digest(*contents):
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:12]


def _check(*command):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
