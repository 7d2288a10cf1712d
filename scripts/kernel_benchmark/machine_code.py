"""Whether the C compiler vectorised a kernel, read from its machine code. It needs objdump."""

import ctypes
import re
import subprocess

_PACKED = re.compile(r"%[yz]mm|\s(v?p(?!ush|op|ref)\w+|v?(?!xor|and|mova)\w+p[sd])\s|\bv\d+\.(4s|2d|8h|16b)")
_CALL = re.compile(r"\s(?:call|bl)\s+\S+ <(?!mem|__stack)([^>@+]+)")
_JUMP_TO_TWIN = re.compile(r"\s(?:jmp|b)\s+\S+ <(kernel_\w+)>")
"""Of two functions with the same code, gcc keeps one."""


class _Symbol(ctypes.Structure):
    """The Dl_info of dladdr."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("at", ctypes.c_void_p),
    )


def why_not_vectorised(function: int) -> str | None:
    """Of the loaded function at this address. None if it has vector instructions, and calls nothing."""
    symbol = _Symbol()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(function), ctypes.byref(symbol))
    code = _disassembled(symbol.file, symbol.name.decode())
    if twin := _JUMP_TO_TWIN.search(code):
        code = _disassembled(symbol.file, twin[1])
    if called := sorted(set(_CALL.findall(code))):
        return f"it calls {', '.join(called)}"
    return None if _PACKED.search(code) else "it has no vector instruction"


def _disassembled(library: bytes, function: str) -> str:
    return subprocess.check_output(["objdump", "--no-show-raw-insn", f"--disassemble={function}", library], text=True)
