"""The faults that the harness explains. Anything else that is raised is a bug in it."""

import difflib
import traceback
from collections.abc import Iterable


class HarnessError(Exception):
    """The harness could not tell: bad input, no engine, a broken runner."""

    def __init__(self, message: str, fix: str | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.detail = detail


class InputError(HarnessError):
    """A file or an option that the user gave cannot be used."""


class ImageFault(HarnessError):
    """The image itself stopped the work, so the check that met this has failed."""

    def __init__(self, message: str, expected: str, fix: str, detail: str = "", *, code: str, subject: str) -> None:
        super().__init__(message, fix, detail)
        self.expected = expected
        self.code = code
        self.subject = subject


class WrongPlatform(ImageFault):
    """The image is for another kind of machine than the runner."""


class OutOfDisk(HarnessError):
    def __init__(self, doing: str, detail: str = "") -> None:
        fix = "free disk space on the runner (docker system df), or give a tmpfs mount more room"
        super().__init__(f"the disk is full: no space left for {doing}", fix, detail)


class OutOfMemory(HarnessError):
    def __init__(self, who: str, detail: str = "") -> None:
        fix = "raise `container.memory`, or use a runner with more free memory"
        super().__init__(f"{who} ran out of memory", fix, detail)


def says_disk_is_full(text: str) -> bool:
    lowered = text.lower()
    return "no space left on device" in lowered or "disk quota exceeded" in lowered


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message: the nearest valid word, or else all of them."""
    known = sorted(choices)
    if near := difflib.get_close_matches(word.lower(), known, n=1) or difflib.get_close_matches(word, known, n=1):
        return f"did you mean '{near[0]}'?"
    return f"choose from: {', '.join(known)}" if known else "none is defined"


def internal_error(error: BaseException) -> HarnessError:
    """A bug must read as `error`: Python's own exit code for one, 1, would mean `rejected`."""
    if "surrogates not allowed" in str(error):  # the user's bytes, in a place that takes only text
        text = error.object if isinstance(error, UnicodeEncodeError) and len(error.object) < 300 else ""
        return InputError("a value, a file's name or a variable is not valid UTF-8", "convert it to UTF-8", text)
    frames = traceback.extract_tb(error.__traceback__)
    places = "\n".join(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames[-6:])
    return HarnessError(
        f"a bug in harness: {type(error).__name__}: {error}", "please report it with this output", places
    )


def explained(error: Exception) -> HarnessError:
    return error if isinstance(error, HarnessError) else internal_error(error)
