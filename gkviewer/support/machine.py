"""What this machine offers gkviewer. It uses only the standard library, so that set-up can ask before pip has run."""

import ctypes
import os
import re
import shutil
import subprocess
import sys

# What the Qt and Graphviz wheels load on Linux, with the Debian and the Fedora package of each.
_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libXrender.so.1": ("libxrender1", "libXrender"),
    "libXext.so.6": ("libxext6", "libXext"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
}
_TOOLS = {
    "g++": ("g++", "gcc-c++"),
    "ssh": ("openssh-client", "openssh-clients"),
    "sshd": ("openssh-server", "openssh-server"),
}
_OLDEST_FOR_CUDA_13 = 7.5


def has_display() -> bool:
    settings = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, settings))


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def missing_libraries() -> list[str]:
    return [library for library in _LIBRARIES if sys.platform == "linux" and not _loads(library)]


def install_command(missing: list[str], as_root: bool = False) -> str:
    sudo = "" if as_root else "sudo "
    debian, fedora = zip(*((_LIBRARIES | _TOOLS)[name] for name in missing), strict=True)
    if shutil.which("dnf"):
        return f"{sudo}dnf install -y {' '.join(fedora)}"
    return f"{sudo}apt-get update && {sudo}apt-get install -y {' '.join(debian)}"


def _ask_driver(*arguments: str) -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    answer = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, check=False)
    return answer.stdout if answer.returncode == 0 else ""


def cuda_extra() -> tuple[str, str]:
    """The extra that fits the NVIDIA driver and its cards, if one does, and else any reason that is worth telling."""
    found = re.search(r"CUDA (?:\w+ )?Version\s*:\s*(\d+)", _ask_driver())
    if not found:
        return "", ""
    if int(found[1]) < 12:
        return "", f"the driver is for CUDA {found[1]}, and the GPU needs 12 or later; graphs will run on the CPU"
    capabilities = re.findall(r"\d+\.\d+", _ask_driver("--query-gpu=compute_cap", "--format=csv,noheader"))
    recent_cards = all(float(capability) >= _OLDEST_FOR_CUDA_13 for capability in capabilities)
    return "cuda13" if int(found[1]) >= 13 and recent_cards else "cuda12", ""
