"""A program for the user's interpreter: finds, in the source of some packages, the imports that nothing provides.

It imports none of them. Its argument is a literal of their modules and entry points, and it prints one literal.
"""

from __future__ import annotations

import sys

SEARCHED, sys.path = sys.path, [path for path in sys.path if path]  # the working directory may shadow these

import ast  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402
from importlib.machinery import PathFinder  # noqa: E402
from importlib.util import find_spec, resolve_name  # noqa: E402

sys.path = SEARCHED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec

MARK = "harness-own-imports "
_TESTS = re.compile(r"(^|\.)(tests?|testing|conftest|test_\w*|\w*_tests?)(\.|$)")
_CATCHES = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_MOST_MODULES = 20_000
_LONGEST = 4 << 20
_MOST_FOUND = 100

_specs: dict[str, ModuleSpec | None] = {}


def spec_of(name: str) -> ModuleSpec | None:
    if name not in _specs:
        parent = name.rpartition(".")[0]
        try:
            if not parent:
                _specs[name] = find_spec(name)
            else:
                outer = spec_of(parent)
                _specs[name] = outer and PathFinder.find_spec(name.rpartition(".")[2], folders_of(outer))
        except (ImportError, ValueError):
            _specs[name] = None
    return _specs[name]


def folders_of(spec: ModuleSpec) -> list[str]:
    return list(spec.submodule_search_locations or ())


def lacking(name: str, own: set[str]) -> str | None:
    """The first part of the name that is nowhere. Another's package may make its submodules as it loads."""
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        if (prefix := ".".join(parts[:depth])) in sys.modules and not spec_of(prefix):
            return None
        if (spec := spec_of(prefix)) is None:
            return prefix
        if spec.origin not in (None, "namespace") and not any(f"{name}.".startswith(f"{top}.") for top in own):
            return None
    return None


def modules_in(name: str) -> Iterator[tuple[str, str]]:
    spec = spec_of(name)
    if spec and not folders_of(spec) and str(spec.origin).endswith(".py"):
        yield name, str(spec.origin)
    for top in folders_of(spec) if spec else ():
        for folder, inner, files in os.walk(top):
            inner[:] = sorted(each for each in inner if each.isidentifier())
            package = name + folder[len(top) :].replace("/", ".")
            for stem in sorted(file[:-3] for file in files if file.endswith(".py") and file[:-3].isidentifier()):
                yield package if stem == "__init__" else f"{package}.{stem}", os.path.join(folder, f"{stem}.py")


def unguarded(body: list[ast.stmt]) -> Iterator[ast.Import | ast.ImportFrom]:
    """The imports that run whenever these statements do, with nothing to catch their failure."""
    for node in body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield node
        elif isinstance(node, ast.ClassDef):
            yield from unguarded(node.body)
        elif isinstance(node, ast.Try):
            caught = {getattr(part, "id", "") for each in node.handlers if each.type for part in ast.walk(each.type)}
            if all(each.type for each in node.handlers) and not caught & _CATCHES:
                yield from unguarded(node.body)
        elif isinstance(node, ast.If) and any(isinstance(part, ast.Return) for part in ast.walk(node)):
            return


def imports_of(module: str, path: str, functions: set[str]) -> Iterator[tuple[str, list[str], int, bool]]:
    """Each name, what is taken from it, its line, and whether it is in one of the functions."""
    try:
        with open(path, "rb") as file:
            body = ast.parse(file.read(_LONGEST)).body
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return
    called = [n.body for n in body if isinstance(n, (ast.FunctionDef, ast.AsyncFunctionDef)) and n.name in functions]
    package = module if path.endswith("/__init__.py") else module.rpartition(".")[0]
    for statements in (body, *called):
        for node in unguarded(statements):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.Import):
                yield from ((name, [], node.lineno, statements is not body) for name in names)
            elif package or not node.level:
                try:
                    name = resolve_name("." * node.level + (node.module or ""), package)
                except (ImportError, ValueError):
                    continue
                yield name, names, node.lineno, statements is not body


def search(own: set[str], entries: list[tuple[str, str, str]]) -> list[dict[str, object]]:
    """`entries` are each an entry point's name, its module and its function."""
    files: dict[str, str] = {}
    for top in sorted(own):
        for module, path in modules_in(top):
            if len(files) < _MOST_MODULES and os.path.isfile(path):
                files[module] = path
    imports = {
        module: list(imports_of(module, path, {function for _, entry, function in entries if entry == module}))
        for module, path in files.items()
    }
    reached: dict[str, str] = {}
    pending = [(module, name) for name, module, _ in entries]
    for module, name in pending:
        if module in files and module not in reached:
            reached[module] = name
            pending.append((module.rpartition(".")[0], name))
            for target, taken, _, _ in imports[module]:
                pending += [(each, name) for each in (target, *(f"{target}.{part}" for part in taken))]
    found: dict[str, dict[str, object]] = {}
    for module in [*reached, *(module for module in files if not _TESTS.search(module))]:
        for target, _, line, is_in_function in imports[module]:
            if (missing := lacking(target, own)) and missing not in found and len(found) < _MOST_FOUND:
                place = {"importer": module, "file": files[module], "line": line, "is_in_function": is_in_function}
                found[missing] = {"missing": missing, **place, "reached_from": reached.get(module)}
    return list(found.values())


if __name__ == "__main__":
    tops, entry_points = ast.literal_eval(sys.argv[1])
    sys.stdout.write(f"\n{MARK}{search(set(tops), entry_points)!a}\n")
