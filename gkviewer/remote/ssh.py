"""The system's ssh: the hosts that its config names, and the command line that runs a script on one."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line

CONFIG_VARIABLE = "GKVIEWER_SSH_CONFIG"
_HOST = re.compile(r"(?!-)[\w.@:%+/\[\]-]{1,255}")
"""An alias, `user@host` or `ssh://user@host:port`. A config may pass it to a shell, in a ProxyCommand."""
_SETTING = re.compile(r"\s*(host|include)(?:\s*=\s*|\s+)(.*)", re.IGNORECASE)
_WORD = re.compile(r'"([^"]*)"|#.*|(\S+)')
_OPTIONS = (
    "-T",  # a terminal would garble the bytes
    "-a",
    "-x",
    "-oClearAllForwardings=yes",  # these three keep the user's config from opening a port for us
    "-oRemoteCommand=none",
    "-oServerAliveInterval=15",  # so that a dead connection is noticed
)


def require_host_name(host: str) -> None:
    if not _HOST.fullmatch(host):
        raise GkError(f"{one_line(host, 80)!r} is no host's name; give one of your ssh config, or user@host")


def ssh_command(host: str, script: str) -> list[str]:
    """Runs one line of sh on the host, whatever the login shell is there."""
    require_host_name(host)
    program = shutil.which("ssh")
    if program is None:
        raise GkError(f"{host} cannot be reached, since ssh is not installed here; install OpenSSH's client")
    config = os.environ.get(CONFIG_VARIABLE)
    return [program, *(["-F", config] if config else []), *_OPTIONS, "--", host, f"sh -c {shlex.quote(script)}"]


def configured_hosts() -> list[str]:
    """The aliases in the user's config and in the files that it includes, in order. Patterns are left out."""
    config = Path(os.environ.get(CONFIG_VARIABLE) or os.path.expanduser("~/.ssh/config"))
    return list(dict.fromkeys(name for name in _aliases_in(config, set()) if _HOST.fullmatch(name)))


def _aliases_in(config: Path, seen: set[Path]) -> Iterator[str]:
    try:
        if config.resolve() in seen:
            return
        seen.add(config.resolve())
        lines = config.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return
    for setting in filter(None, map(_SETTING.fullmatch, lines)):
        words = [quoted or bare for quoted, bare in _WORD.findall(setting[2]) if quoted or bare]
        if setting[1].lower() == "host":
            yield from words
            continue
        for word in words:
            pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(word))
            for included in sorted(glob(pattern)):
                yield from _aliases_in(Path(included), seen)
