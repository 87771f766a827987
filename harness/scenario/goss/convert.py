"""A scenario of a goss file's tests, run as dgoss runs them, with a `todo` for whatever is not carried over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.model.errors import InputError
from harness.model.secrets import Secrets
from harness.model.units import count, shortened
from harness.scenario.converting import Ids, given
from harness.scenario.goss.reading import Test, read_tests
from harness.scenario.goss.resources import Converted, Keys, converted, is_skipped
from harness.scenario.writing import Part, Reference, write

_WAIT_FILE = "goss_wait.yaml"
_START = "start"
_NEED_A_START = ("port", "process", "http")
_AT_REST = (
    "The image's own command is not started. If a test needs what it does, as dgoss allows, convert with --start."
)
_STARTED = (
    "As under dgoss, the image's own command runs first, and the other checks run in its container. "
    "What `dgoss run` was given goes under `container`, and a command of your own under `args`."
)


@dataclass(frozen=True)
class _Entry:
    test: Test
    result: Converted
    is_awaited: bool  # it is from the file that dgoss waits for

    @property
    def needs_a_start(self) -> bool:
        return self.is_awaited or any(keys["kind"] in _NEED_A_START for _, keys in self.result.checks)

    def waits(self, keys: Keys) -> bool:
        """For something to come up. What must not be there is looked for after that."""
        return self.is_awaited or (self.needs_a_start and False not in (keys.get("listening"), keys.get("running")))


def convert(path: Path, image: str | None, note: Callable[[str], None], start: bool = False) -> str:
    waiting = path.with_name(_WAIT_FILE) if path.name not in ("", _WAIT_FILE) else None
    tests = [(test, False) for test in read_tests(path)]
    skipped = [test for test, _ in tests if is_skipped(test)]
    if len(skipped) == len(tests):
        raise InputError(f"{path}: there is no test in it" + " that is not skipped" * bool(tests))
    tests += [(test, True) for test in (read_tests(waiting) if waiting and waiting.exists() else ())]
    entries = [_Entry(test, converted(test), is_awaited) for test, is_awaited in tests if not is_skipped(test)]
    entries.sort(key=lambda each: (not each.is_awaited, not any(each.waits(keys) for _, keys in each.result.checks)))
    start = start or any(entry.needs_a_start for entry in entries)

    ids = Ids()
    checks = [Part({"id": ids.new(_START, _START), "kind": "start", "ready": {"running": True}}, [_STARTED])] * start
    checks += (part for entry in entries for part in _checks(entry, ids, start))
    todos = [part for entry in entries for part in _todos(entry, ids)]
    notes = [f"skipped in goss, so left out: {_described(test)}" for test in skipped]
    heading = [f"Converted from {path.name} by harness init.", *([] if start else [_AT_REST]), *notes]
    notes += (f"not converted: {part.keys['reason']}" for part in todos)
    tally = f"{sum(not entry.result.left_out for entry in entries)} of {count(len(entries), 'test')} converted in full"
    if todos:
        tally += "; each `todo` keeps the run incomplete until you replace or remove it"
    for words in (*notes, tally):
        note(words)
    return write([*heading, f"{tally}."], list(_top(image, checks)), [*checks, *todos])


def _top(image: str | None, checks: list[Part]) -> Iterator[Part]:
    yield Part({**given(image=image), "accelerator": "none"})
    if any("wait" in check.keys for check in checks):
        yield Part({"vars": {"WAIT": "30s"}}, ["How long the command may take to come up."])
    if any(check.keys["kind"] in ("start", "command") for check in checks):
        comment = "Remove `network` unless a command needs one: the default is none."
        yield Part({"container": {"network": "bridge"}}, [comment])


def _checks(entry: _Entry, ids: Ids, start: bool) -> Iterator[Part]:
    title = entry.test.attributes.get("title")
    for suffix, keys in entry.result.checks:
        where = given(inside=start and _START, wait=entry.waits(keys) and Reference("WAIT"))
        comments = [title] if isinstance(title, str) and not suffix else []
        if "Authorization" in keys.get("headers", ()):
            comments.append("`Authorization` holds a login. Move it to `secrets` if it is a real one.")
        yield Part({"id": _id(entry, suffix, ids), "kind": keys["kind"], **where, **keys}, comments)


def _todos(entry: _Entry, ids: Ids) -> Iterator[Part]:
    for attribute, why in entry.result.left_out:
        reason = ": ".join(filter(None, [_described(entry.test), attribute, shortened(Secrets().mask(why), 300)]))
        yield Part({"id": _id(entry, attribute, ids), "kind": "todo", "reason": reason})


def _name(test: Test) -> str:
    """A URL or a command may hold a password."""
    return f"{test.resource} {Secrets().mask(test.name)}"


def _id(entry: _Entry, suffix: str, ids: Ids) -> str:
    name = _name(entry.test).replace("http http://", "http ")[:48]
    return ids.new(f"{'wait ' * entry.is_awaited}{name} {suffix}", "test")


def _described(test: Test) -> str:
    return f"{test.place}: {shortened(' '.join(_name(test).split()), 120)}"
