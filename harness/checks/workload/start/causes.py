"""Why a command ended: through the image's own fault, for want of what the run withheld, or for neither for sure."""

import posixpath
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from harness.checks.native.libraries import is_host_driver
from harness.checks.workload.start import signs
from harness.checks.workload.start.log import Line
from harness.checks.workload.start.tracebacks import Frame, Traceback, tracebacks
from harness.model.image import ImageConfig
from harness.model.units import shortened
from harness.targets.answers import Ran

_CLOSING_LINES = 15
_DRIVER = re.compile(r"\blib[\w-]{1,60}\.so[\d.]*")
_MAY_HAVE_DIED = re.compile(
    r"bin/activate|conda(\.sh| env)|prefix does|loading shared librar|symbol lookup error|bad interpreter|not found$"
    r"|python[\d.]*: (No module named|Error while finding module)"
)
_DEVICE_TEST = re.compile(r"cuda|gpu|rocm|cpu|(?<![a-z])([nxht]pu|hip)|device|accelerat|nvidia", re.IGNORECASE)


@dataclass(frozen=True)
class Cause:
    kind: str  # of signs.toml, or one of driver, mount, command, refused, instruction, traceback and unknown
    subject: str = ""
    lines: tuple[str, ...] = ()  # the few that matter
    is_proof: bool = False
    is_withheld: bool = False


@dataclass(frozen=True)
class Circumstances:
    config: ImageConfig
    argv: Sequence[str]
    read: Callable[[str], bytes | None]
    lacks_what_jobs_have: bool = False

    def names(self, word: str) -> bool:
        """Whether it is on the command line, or in the text that a shell is given there."""
        return bool(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w-])", " ".join(self.argv)))

    def is_in_a_volume(self, path: str) -> bool:
        return any(f"{path}/".startswith(volume.rstrip("/") + "/") for volume in self.config.volumes)

    def is_mounted(self, path: str) -> bool:
        path = posixpath.join(self.config.workdir, path)
        return self.is_in_a_volume(path) or signs.is_a("mount", path)

    def may_mount(self, module: str) -> bool:
        """A folder that Python would import it from is there to be mounted."""
        folders = self.config.env.get("PYTHONPATH", "").split(":")[:10]
        folders += [self.config.workdir] if self.names(module.partition(".")[0]) else []
        own = [folder for folder in folders if folder.startswith("/") and folder != "/"]
        return any(self.is_in_a_volume(folder) or not self.read(folder) for folder in own)


def of_the_ending(ending: Ran, lines: Sequence[Line], given: Circumstances) -> Cause:
    if ending.start_error:
        program = posixpath.join(given.config.workdir, given.argv[0])
        is_proof = any(given.config.entrypoint) and not given.is_in_a_volume(program)
        return Cause("command", given.argv[0], (ending.start_error,), is_proof)
    if ending.out_of_memory:
        return Cause("memory", is_withheld=True)
    found = tracebacks(lines)
    closing = list(_closing(lines, found))
    if ending.status == 128 + signal.SIGILL or any(signs.is_a("instruction", line.text) for line, _ in closing[:1]):
        return Cause("instruction", given.argv[0], _telling(closing)[-2:], is_proof=True)
    has_crashed = ending.status in (128 + signal.SIGABRT, 128 + signal.SIGSEGV)
    if cause := _refusal(lines, given) or _last_sign(closing, found, given, has_crashed):
        return cause if cause.kind == "refused" else _unless_in_doubt(cause, lines, given)
    return (None if found else _usage(lines, given)) or Cause("unknown", given.argv[0], _telling(closing))


def _unless_in_doubt(cause: Cause, lines: Sequence[Line], given: Circumstances) -> Cause:
    """It may have meant to download what is missing, or a job may bring it."""
    is_mounted = cause.subject.startswith("/") and given.is_mounted(cause.subject)
    if cause.is_proof and (given.lacks_what_jobs_have or is_mounted or _lacked_the_network(lines)):
        return replace(cause, is_proof=False)
    return cause


def on_the_way_up(lines: Sequence[Line], given: Circumstances) -> Iterator[Cause]:
    """What went wrong in a command that carried on. Only a missing environment is proof."""
    died = (text for text, _ in lines if _MAY_HAVE_DIED.search(text, 0, 600) and not _want(text))
    told = {sign.kind: (sign, text) for text in islice(died, 50) if (sign := signs.find("faults", text))}
    for sign, text in told.values():
        cause = Cause(sign.kind, sign.subject, (shortened(text),), is_proof=sign.kind == "environment")
        if cause.is_proof or (sign.kind != "path" and not signs.is_a("remark", text)):
            yield _unless_in_doubt(cause, lines, given)
    found = tracebacks(lines)
    handled = {each.earlier.last for each in found if each.earlier}
    for each in (each for each in found[:50] if each.last not in handled):
        if not any(_want(link.exception) for link in each.chain()):
            yield Cause("traceback", each.exception.partition(":")[0], _shown(each))
            break


def waited_for(lines: Sequence[Line]) -> Cause | None:
    """Of a command that neither ends nor serves: what its last words say it lacks."""
    last = [text for text, _ in lines[-_CLOSING_LINES:] if text.strip()][-3:]
    for text in reversed(last):
        cause = _want(text)
        if cause and (cause.kind == "network" or not signs.is_a("remark", text)):  # a retry is logged as a warning
            return replace(cause, lines=(shortened(text),))
    return None


def given_up(lines: Sequence[Line]) -> Cause | None:
    """A supervisor stays up, and its other services may listen, when one has ended. Why is in that one's own log."""
    found = (re.search(r"gave up: (\S{1,100}) entered FATAL state", text) for text, _ in lines if "FATAL" in text)
    return next(
        (Cause("service", each[1], (shortened(each.string),), is_withheld=True) for each in found if each), None
    )


def wanted_in(text: str) -> Cause | None:
    return next(filter(None, map(_want, text.splitlines()[-_CLOSING_LINES:])), None)


def _closing(lines: Sequence[Line], found: Sequence[Traceback]) -> Iterator[tuple[Line, Traceback | None]]:
    """From the end backwards, with each traceback as one line, and without what only remarks or relays."""
    by_end, place, count = {each.last: each for each in found}, len(lines), 0
    while (place := place - 1) >= 0 and count < _CLOSING_LINES and len(lines) - place < 5000:
        line, traceback = lines[place], by_end.get(place)
        if traceback:
            line, place = line._replace(text=traceback.exception), list(traceback.chain())[-1].first
            if signs.is_a("relay", line.text) and (link := _first_to_tell(traceback)):
                line, traceback = line._replace(text=link.exception), link
        is_relay = signs.is_a("relay", line.text) and not signs.find("faults", line.text)
        if not is_relay and (traceback or not signs.is_a("remark", line.text)):
            count += 1
            yield line, traceback


def _first_to_tell(traceback: Traceback) -> Traceback | None:
    return next((link for link in traceback.chain() if not signs.is_a("relay", link.exception)), None)


def _last_sign(
    closing: Sequence[tuple[Line, Traceback | None]],
    found: Sequence[Traceback],
    given: Circumstances,
    has_crashed: bool,
) -> Cause | None:
    """A fault is proof only if nothing that we cannot explain came after it: the command may have carried on."""
    for place, (line, traceback) in enumerate(closing):
        later = [each for each, _ in closing[:place]]
        chain = [(link.exception, link.frames) for link in traceback.chain()] if traceback else [(line.text, ())]
        if wanted := next(((text, cause) for text, frames in chain if (cause := _want(text, frames))), None):
            # One error sets off others, but a remark about the GPU does not explain a later one.
            went_on = has_crashed or any(signs.is_a("error", each.text) for each in later)
            if traceback or not went_on or signs.is_a("error", line.text):
                return replace(wanted[1], lines=(shortened(wanted[0]),))
            continue
        causes = [link.exception for link in traceback.chain(only_causes=True)] if traceback else [line.text]
        if told := next(((text, sign) for text in causes if (sign := signs.find("faults", text))), None):
            raised = next((each for each in reversed(found) if each.exception.endswith(told[0])), None)
            cause = _weighed(told[1], raised.frames if raised else (), given)
            is_last = not any(each.is_stderr == line.is_stderr or signs.is_a("error", each.text) for each in later)
            shown = _shown(raised) if raised else (shortened(told[0]),)
            after = () if is_last else _telling(closing[:place])[-2:]
            return replace(cause, lines=(*shown, *after), is_proof=cause.is_proof and is_last)
        if traceback:  # an exception that we do not know ended it, whatever was said before
            return None
    return None


def _want(text: str, frames: Sequence[Frame] = ()) -> Cause | None:
    if driver := next(filter(is_host_driver, _DRIVER.findall(text[:2000])), None):
        return Cause("driver", driver.rstrip("."), is_withheld=True)
    if re.search(r"No module named|cannot import name|cannot open shared object|static TLS|^(Name|Type)Error", text):
        return None  # whatever else it speaks of
    if text.startswith("KeyError") and frames and not re.search(r"environ|\bos(\.py|>)", str(frames[-2:])):
        return None
    sign = signs.find("wants", text)
    is_installed = sign and sign.kind == "model" and signs.is_a("installed", text)
    return Cause(sign.kind, sign.subject, is_withheld=True) if sign and not is_installed else None


def _weighed(sign: signs.Sign, frames: Sequence[Frame], given: Circumstances) -> Cause:
    kind, name = sign.kind, sign.subject
    if kind in ("module", "code") and any(_depends_on_the_device(frame, given) for frame in frames[-20:]):
        return Cause("gpu", is_withheld=True)
    if kind in ("path", "program"):
        path = posixpath.join(given.config.workdir, name)
        if given.is_mounted(name):
            return Cause("mount", name, is_withheld=True)
        if not frames and (given.names(name) or given.names(posixpath.relpath(path, given.config.workdir))):
            return Cause("command", name)
        is_on_path = kind == "program" and re.fullmatch(r"[A-Za-z][\w+-]*(\.\d+)?", name)
        return Cause(kind, name, is_proof=bool(is_on_path) or signs.is_a("installed", name))
    if kind == "module" and given.may_mount(name):
        return Cause("command" if given.names(name.partition(".")[0]) else kind, name)
    if kind == "code" and name.endswith("Error"):
        name = frames[-1].path if frames else given.argv[0]
    return Cause(kind, name or given.argv[0], is_proof=True)


def _depends_on_the_device(frame: Frame, given: Circumstances) -> bool:
    """Whether the line is under an `if` about the hardware. With a GPU, it might never have been reached."""
    if not frame.path.startswith("/"):
        return False
    lines = (given.read(frame.path) or b"").decode(errors="replace").split("\n")[: frame.line]
    depth, is_in_branch = None, False
    for line in reversed(lines if len(lines) == frame.line else []):
        words, indent = line.strip(), len(line) - len(line.lstrip())
        if not words or words.startswith("#") or (depth is not None and indent >= depth + is_in_branch):
            continue
        if depth is not None and words.startswith(("if ", "elif ")) and _DEVICE_TEST.search(words):
            return True
        if depth is not None and words.startswith(("def ", "async def ", "class ")):
            break
        depth, is_in_branch = indent, words.startswith(("else", "elif ", ")"))
    return False


def _refusal(lines: Sequence[Line], given: Circumstances) -> Cause | None:
    """Many programs print their usage after it, so it is looked for first, and not only at the end."""
    for text, _ in (*lines[:5], *lines[-300:]):
        if signs.is_a("remark", text) or not (sign := signs.find("arguments", text)):
            continue
        spellings = [each for word in sign.subject.split("/") for each in (word, f"-{word}")]
        word, shown = next(filter(given.names, spellings), None), (shortened(text.strip()),)
        if word and "$" in " ".join(given.argv) and (sign.kind != "unknown" or not word.startswith("-")):
            return Cause("variable", lines=shown, is_withheld=True)
        if word and sign.kind == "lacks_value" and not given.config.cmd and given.argv[-1] == word:
            return Cause("argument", lines=shown, is_withheld=True)
        if word:
            return Cause("refused", word, shown, is_proof=True)
    return None


def _usage(lines: Sequence[Line], given: Circumstances) -> Cause | None:
    """It printed how to call it, and has no CMD that could have been wrong."""
    usage = next((text for text, _ in lines[:30] if re.match(r"(?i)\s*usage( of \S+)?:", text)), None)
    is_refused = any(signs.find("arguments", text) for text, _ in lines[-300:])
    if usage and not given.config.cmd and not is_refused:
        return Cause("argument", lines=(shortened(usage.strip()),), is_withheld=True)
    return None


def _lacked_the_network(lines: Sequence[Line]) -> bool:
    suspects = (text for text, _ in lines[:5000] if re.search(r"(?i)resol|connect|network|dns|download|fetch", text))
    return any((sign := signs.find("wants", text)) and sign.kind == "network" for text in suspects)


def _shown(traceback: Traceback) -> tuple[str, ...]:
    return tuple(map(shortened, traceback.shown))


def _telling(closing: Sequence[tuple[Line, Traceback | None]]) -> tuple[str, ...]:
    """The last exception, or else the last lines that speak of an error, or else the last lines."""
    errors = [line.text for line, _ in closing if signs.is_a("error", line.text)]
    for place, (_, traceback) in enumerate(closing[:5]):
        if traceback:
            return (*_shown(traceback), *(shortened(line.text) for line, _ in reversed(closing[:place])))
    return tuple(shortened(text.strip()) for text in reversed((errors or [line.text for line, _ in closing])[:3]))
