"""An sshd of the tests' own, on the loopback address, with its own keys, config and home folder."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Sshd:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home of é"
        self.program = self.home / ".local" / "bin" / "gkviewer"
        self.client_config = folder / "config"
        self.known_hosts = folder / "known_hosts"
        self.store = self.home / "cache" / "models"

    def reset(self):
        """A home with gkviewer and no Qt, and a shell that greets whoever logs in."""
        shutil.rmtree(self.home, ignore_errors=True)
        (self.home / "no_qt").mkdir(parents=True)
        (self.home / "no_qt" / "PySide6.py").write_text("raise ImportError('libEGL.so.1: no such file')")
        kernels = Path(os.environ["GKVIEWER_CACHE"], "kernels")
        kernels.mkdir(parents=True, exist_ok=True)
        self.store.parent.mkdir()
        (self.store.parent / "kernels").symlink_to(kernels)
        self.known_hosts.write_text(f"lab {(self.folder / 'host_key.pub').read_text()}")
        self.run_with()

    def run_with(self, prelude=""):
        """Has the host's gkviewer run these lines of Python first."""
        code = f"{prelude}\nfrom gkviewer.cli.start import start; start()"
        self.install(f'echo $$ > "$HOME/pid"; exec {shlex.quote(sys.executable)} -c {shlex.quote(code)} "$@"')

    def install(self, script):
        self.program.parent.mkdir(parents=True, exist_ok=True)
        self.program.write_text(f"#!/bin/sh\n{script}\n")
        self.program.chmod(0o755)

    def hang(self, prelude=""):
        """Has a comparison start a child, as it would a compiler, and then never end."""
        self.run_with(f"""{prelude}
import pathlib, subprocess, time
from gkviewer.remote.machine import Machine
def compare(self, work, span, config, progress, by_pass):
    (pathlib.Path.home() / "child").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
    progress("Hanging")
    time.sleep(100)
Machine.compare = compare""")

    @property
    def pids(self):
        return [int((self.home / name).read_text()) for name in ("pid", "child") if (self.home / name).exists()]

    @property
    def is_working(self):
        return any(_status_of(pid)[0] not in "ZX" for pid in self.pids)

    def cut_connection(self):
        """Kills the sshd process that carries the session."""
        pid = self.pids[0]
        while not Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
            pid = int(_status_of(pid)[1])
        os.kill(pid, 9)

    @property
    def stored(self):
        """Each file with what would change if it were sent again."""
        return {file.name: (file.stat().st_size, file.stat().st_mtime_ns) for file in self.store.glob("*.*")}


def _status_of(pid):
    """Its state and its parent."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    return "X", 0


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started_sshd(folder):
    program = shutil.which("sshd") or shutil.which("/usr/sbin/sshd")
    if sys.platform != "linux" or not (program and shutil.which("ssh")):
        pytest.skip("it needs OpenSSH's client and server, on Linux")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd insists on it, as root
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = Sshd(folder)
    passed_on = {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "SSL_", "OPENBLAS_"))}
    settings = passed_on | {
        "HOME": server.home,
        "PATH": "/usr/bin:/bin",
        "GKVIEWER_CACHE": server.store.parent,
        "PYTHONPATH": server.home / "no_qt",
    }
    exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    (folder / "login").write_text(f'{exports}cd; printf "Welcome!\\nNo mail."; eval "$SSH_ORIGINAL_COMMAND"\n')
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey "{folder}/host_key"
        AuthorizedKeysFile "{folder}/user_key.pub"
        PidFile none
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        PermitUserRC no
        ForceCommand sh "{folder}/login"
    """)
    server.client_config.write_text(f"""
        Host lab
            IdentityFile "{folder}/user_key"
        Host *
            HostName 127.0.0.1
            Port {port}
            HostKeyAlias lab
            IdentityFile "{folder}/no_key"
            IdentitiesOnly yes
            IdentityAgent none
            KexAlgorithms curve25519-sha256
            UserKnownHostsFile "{server.known_hosts}"
            GlobalKnownHostsFile /dev/null
            BatchMode yes
    """)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, "-D", "-e", "-f", folder / "sshd_config"], stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or _is_listening(port))
        assert process.poll() is None, (folder / "log").read_text()
        yield server
    finally:
        process.terminate()
        process.wait()
