"""The program that imports the user's modules, in the user's interpreter.

It loads next to nothing itself, so each module pays for its own imports. It writes one literal a line
to the descriptor in its first argument.
"""

from __future__ import annotations

import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any

NEXT = "harness-imports "  # heads what each module prints
_SAMPLE = 16  # one compiled module in so many is also loaded as bytecode, to learn what that would cost


def mapped_libraries() -> set[str]:
    try:
        with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
            return {line[line.index("/") :].rstrip("\n") for line in maps if ".so" in line and "/" in line}
    except OSError:
        return set()


def describe(error: BaseException) -> dict[str, object]:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(chain) < 10:
        chain.append(link)
        link = link.__cause__ or link.__context__
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    return {
        "outcome": "exit" if isinstance(error, SystemExit) else "exception",
        "errors": [f"{type(link).__name__}: {str(link).strip()[-2000:]}" for link in chain],
        "absent": error.name if isinstance(error, ModuleNotFoundError) else None,
        "extension": next((e.path for e in chain if isinstance(e, ImportError) and ".so" in str(e.path)), None),
        "traceback": formatted(error, frames)[-8000:],
        "shadows": shadows(),
    }


def formatted(error: BaseException, frames: TracebackType | None) -> str:
    searched, sys.path = sys.path, [path for path in sys.path if path]
    try:
        import traceback

        return "".join(traceback.format_exception(type(error), error, frames))
    except Exception:  # a file in the working directory has taken the place of a module that it needs
        return f"{type(error).__name__}: {error}"
    finally:
        sys.path = searched


def shadows() -> dict[str, tuple[str, str]]:
    """By name, each module in the working directory or on PYTHONPATH that hides another, and the hidden one."""

    def module_in(folder: str, name: str) -> str | None:
        paths = (os.path.join(folder, name, "__init__.py"), os.path.join(folder, f"{name}.py"))
        return next((path for path in paths if os.path.isfile(path)), None)

    found = {}
    try:
        early = [os.path.abspath(path) for path in ("", *os.environ.get("PYTHONPATH", "").split(":"))]
        later = [path for path in sys.path if os.path.abspath(path) not in early]
        for folder in filter(os.path.isdir, early):
            for name in {entry.partition(".")[0] for entry in os.listdir(folder)[:5000]}:
                own = module_in(folder, name)
                hidden = own and next(filter(None, (module_in(other, name) for other in later)), None)
                if own and hidden:
                    found[name] = own, hidden
    except OSError:
        pass
    return found


def load(name: str) -> dict[str, object]:
    started = time.monotonic()
    try:
        __import__(name)
    except BaseException as error:
        return {"seconds": time.monotonic() - started, **describe(error)}
    result: dict[str, object] = {"seconds": time.monotonic() - started, "outcome": "loaded"}
    attributes = getattr(sys.modules.get(name), "__dict__", {})
    spec = attributes.get("__spec__")
    if spec and spec.submodule_search_locations is not None and spec.origin in (None, "namespace"):
        folders = [folder for folder in spec.submodule_search_locations if os.path.isdir(folder)]
        if folders and not attributes.get("__file__"):
            result.update(outcome="namespace", file=folders[0])
    elif isinstance(attributes.get("__file__"), str):
        result["file"] = str(attributes["__file__"])
    return result


class Compiling:
    """Times compiling a module and writing its bytecode. Reading is left out, since bytecode must be read too."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}  # by file
        self.sizes: dict[str, int] = {}
        self.count, self.sampled_bytes, self.sampled_seconds = 0, 1, 0.0

    def watch(self) -> None:
        plain: Any = getattr(sys.modules.get("_frozen_importlib_external"), "SourceFileLoader", None)

        def inherited(loader: Any) -> Any:
            return super(plain, loader)

        def source_to_code(loader: Any, data: Any, path: Any, *rest: Any, **named: Any) -> Any:
            if type(loader) is plain and isinstance(data, bytes):
                vars(loader)["_harness_compiled"] = time.monotonic(), len(data)
            return inherited(loader).source_to_code(data, path, *rest, **named)

        def get_code(loader: Any, *given: Any, **named: Any) -> Any:
            try:
                code = inherited(loader).get_code(*given, **named)
            finally:
                compiled = vars(loader).pop("_harness_compiled", None)
            if compiled:
                self.record(str(loader.path), time.monotonic() - compiled[0], compiled[1], code)
            return code

        if plain:
            plain.source_to_code, plain.get_code = source_to_code, get_code

    def record(self, path: str, seconds: float, size: int, code: Any) -> None:
        self.seconds[path], self.sizes[path] = seconds, size
        if self.count % _SAMPLE == 0:
            data, started = marshal.dumps(code), time.monotonic()
            marshal.loads(data)
            self.sampled_bytes += size
            self.sampled_seconds += time.monotonic() - started
        self.count += 1

    def savings(self) -> dict[str, tuple[str, float]]:
        """Since the last call, by file: its folder on sys.path, and what bytecode would have saved."""
        seconds, self.seconds = self.seconds, {}
        folders = sorted((each for each in sys.path if isinstance(each, str) and each.startswith("/")), reverse=True)
        rate = self.sampled_seconds / self.sampled_bytes
        return {
            path: (
                next((folder for folder in folders if path.startswith(folder + "/")), os.path.dirname(path)),
                round(max(took - rate * self.sizes.get(path, 0), 0), 6),
            )
            for path, took in list(seconds.items())
        }


def announce(name: str) -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        try:
            if stream:
                stream.write(f"\n{NEXT}{name}\n")
                stream.flush()
        except (OSError, ValueError):  # a module closed it
            pass


def main() -> None:
    descriptor, names, process = int(sys.argv[1]), sys.argv[2:], os.getpid()
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    known: set[str] = set()
    compiling = Compiling()
    compiling.watch()
    with os.fdopen(descriptor, "w", buffering=1) as events:
        events.write("{}\n")
        for name in names:
            announce(name)
            result = load(name)
            if os.getpid() != process:  # the module forked
                os._exit(0)
            fresh = mapped_libraries() - known
            known |= fresh
            events.write(ascii({**result, "libraries": sorted(fresh), "compiled": compiling.savings()}) + "\n")


if __name__ == "__main__":
    main()
