"""A vendor's C library through ctypes, and the launch that CUDA and HIP have in common."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p

from .events import tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

KERNEL = b"scale"  # data[i] = data[i] * factor + i, on 32-bit words
_BLOCK = 256
# Without these, ctypes cuts every 64-bit argument to 32 bits.
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "init": (c_uint,),
    "version": (c_void_p,),
    "count": (c_void_p,),
    "name": (c_void_p, c_int, c_int),
    "memory": (c_void_p, c_int),
    "allocate": (c_void_p, c_size_t),
    "free": (c_uint64,),
    "upload": (c_uint64, c_void_p, c_size_t),
    "download": (c_void_p, c_uint64, c_size_t),
    "load": (c_void_p, c_char_p),
    "unload": (c_void_p,),
    "function": (c_void_p, c_void_p, c_char_p),
    "launch": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "synchronize": (),
}


class Failure(Exception):
    def __init__(self, kind: str, call: str, code: int | None = None, text: str = "") -> None:
        super().__init__(call)
        self.facts = {"kind": kind, "call": call, "code": code, "text": text[-2000:]}


class Library:
    """Calls go by role. A role that only one vendor has passes its arguments as ctypes objects."""

    def __init__(self, stem: str, candidates: Iterable[str], symbols: Mapping[str, str]) -> None:
        tell(doing=f"dlopen({stem})")
        self.handle = _first_that_loads(stem, candidates)
        self.path = _mapped(stem)
        self._symbols = symbols

    def require_symbols(self) -> None:
        for symbol in self._symbols.values():
            if not hasattr(self.handle, symbol):
                raise Failure("symbol", symbol)

    def __call__(self, role: str, *arguments: object) -> None:
        symbol = self._symbols[role]
        function = getattr(self.handle, symbol)
        if role in _ARGUMENTS:
            function.argtypes = _ARGUMENTS[role]
        tell(doing=symbol)
        code = function(*arguments)
        if code:
            raise Failure("code", symbol, code)

    def get(self, role: str, kind: Any, *arguments: object) -> Any:
        """For a call that writes its answer through its first argument."""
        answer = kind()
        self(role, byref(answer), *arguments)
        return answer

    def describe(self, device: int) -> dict[str, object]:
        name = self.get("name", ctypes.c_char * 256, 255, device).value.decode("utf-8", "replace")
        return {"name": name, "memory": self.get("memory", c_size_t, device).value}

    def compile(self, source: bytes, option: str) -> bytes:
        """With NVRTC or hiprtc, whose calls are alike."""
        program = self.get("create", c_void_p, source, b"scale.cu", 0, None, None)

        def read(what: str) -> bytes:
            size = c_size_t()
            self(f"{what} size", program, byref(size))
            buffer = ctypes.create_string_buffer(size.value + 1)
            self(what, program, buffer)
            return buffer.raw[: size.value]

        try:
            self("compile", program, 1, (c_char_p * 1)(option.encode()))
        except Failure as failure:
            try:  # noqa: SIM105
                failure.facts["text"] = read("log").rstrip(b"\0").decode("utf-8", "replace")[-2000:]
            except Failure:
                pass
            raise
        return read("code")

    def launch(self, code: bytes, words: tuple[int, ...], factor: int, name: bytes = KERNEL) -> list[int]:
        """On the current device. After a failure nothing is freed: the process is about to end."""
        sent, received = (c_uint32 * len(words))(*words), (c_uint32 * len(words))()
        size = ctypes.sizeof(sent)
        data = self.get("allocate", c_uint64, size)
        self("upload", data, sent, size)
        module = self.get("load", c_void_p, code)
        function = self.get("function", c_void_p, module, name)
        # Triton gives a kernel further parameters, for scratch memory that this one does not use.
        values = (data, c_uint32(factor), *[c_uint64()] * 4)
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self("launch", function, len(words) // _BLOCK, 1, 1, _BLOCK, 1, 1, 0, None, parameters, None)
        self("synchronize")
        self("download", received, data, size)
        self("unload", module)
        self("free", data)
        return list(received)


def _first_that_loads(stem: str, candidates: Iterable[str]) -> ctypes.CDLL:
    refusals = []
    for name in candidates:
        try:
            return ctypes.CDLL(name)
        except OSError as error:
            text = str(error)
            is_about_it = text.startswith((f"{name}: ", f"Error loading shared library {name}: "))  # glibc, musl
            if not (is_about_it and "No such file" in text):
                refusals.append(text)
    raise Failure("unloadable" if refusals else "absent", stem, text="\n".join(refusals[:1]))


def _mapped(stem: str) -> str | None:
    try:
        with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
            paths = [line[line.index("/") :].rstrip("\n") for line in maps if "/" in line]
    except OSError:
        return None
    return next((path for path in paths if os.path.basename(path).startswith(stem)), None)
