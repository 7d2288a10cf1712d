"""Installing this very build on a host, in an environment of its own. It goes there as a wheel that is made here."""

import io
import shlex
import subprocess
import sys
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from gkviewer.remote.build import source_files
from gkviewer.remote.ssh import ssh_command
from gkviewer.support.errors import GkError

INSTALLED_AT = "$HOME/.local/share/gkviewer/server"
_ONLY_FOR_THE_WINDOW = ("pyside6", "pyqtgraph")
_PYTHONS = "python3 python3.14 python3.13 python3.12 python3.11"
_IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))"
_PRINT_EXTRA = "from gkviewer.support.machine import cuda_extra; print(cuda_extra()[0])"
_HAS_ONNXRUNTIME = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"


def install_on(host: str) -> None:
    """What ssh and pip say goes to standard error."""
    try:
        package = metadata.distribution("gkviewer")
    except metadata.PackageNotFoundError:
        raise GkError(
            "gkviewer is not installed here, so it cannot tell what a host needs; see docs/install.md"
        ) from None
    command = ssh_command(host, _script(package.version))
    done = subprocess.run(command, input=wheel_of(package), stdout=sys.__stderr__, check=False)
    if done.returncode:
        raise GkError(f"gkviewer could not be installed on {host}; the lines above say why")


def wheel_of(package: metadata.Distribution) -> bytes:
    """The source as it is now, needing all that the package does but Qt."""
    resources = Path(str(files("gkviewer.resources") / "themes")).parent
    contents = {f"gkviewer/{name}": file.read_bytes() for name, file in source_files().items()}
    for file in resources.rglob("*"):
        if file.is_file() and file.suffix != ".pyc":
            contents[f"gkviewer/resources/{file.relative_to(resources).as_posix()}"] = file.read_bytes()
    needs = [need for need in package.requires or () if not need.lower().startswith(_ONLY_FOR_THE_WINDOW)]
    facts = [
        "Metadata-Version: 2.1",
        "Name: gkviewer",
        f"Version: {package.version}",
        *(f"Provides-Extra: {extra}" for extra in package.metadata.get_all("Provides-Extra", [])),
        *(f"Requires-Dist: {need}" for need in needs),
    ]
    about = f"gkviewer-{package.version}.dist-info"
    contents[f"{about}/METADATA"] = "\n".join([*facts, ""]).encode()
    contents[f"{about}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    contents[f"{about}/entry_points.txt"] = b"[console_scripts]\ngkviewer = gkviewer.cli.start:start\n"
    contents[f"{about}/RECORD"] = "".join(f"{name},,\n" for name in [*contents, f"{about}/RECORD"]).encode()
    wheel = io.BytesIO()
    with ZipFile(wheel, "w", ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return wheel.getvalue()


def _script(version: str) -> str:
    """It takes the wheel on standard input, and is one line, since csh quotes no more."""
    wheel = shlex.quote(f"gkviewer-{version}-py3-none-any.whl")
    pip = "bin/python -m pip install --quiet --disable-pip-version-check"
    statements = (
        "set -e",
        f'mkdir -p "{INSTALLED_AT}"',
        f'cd "{INSTALLED_AT}"',
        f"cat > {wheel}",
        "python=",
        f'for each in {_PYTHONS}; do if "$each" -c "{_IS_RECENT}" 2>/dev/null; then python=$each; break; fi; done',
        'if [ -z "$python" ]; then echo "This host has no Python 3.11 or later." >&2; exit 1; fi',
        'bin/python -m pip --version >/dev/null 2>&1 || "$python" -m venv .',
        f"{pip} --force-reinstall --no-deps {wheel}",
        f"{pip} {wheel}",
        f'extra=$(bin/python -c "{_PRINT_EXTRA}")',
        f'if [ -n "$extra" ]; then echo "Adding $extra, which is 1 to 1.5 GB." >&2; {pip} {wheel}"[$extra]"; fi',
        # It would overwrite onnxruntime-gpu, and may have no build for a new Python.
        f'bin/python -c "{_HAS_ONNXRUNTIME}" onnxruntime || {pip} onnxruntime || true',
        f"rm {wheel}",
    )
    return "; ".join(statements)
