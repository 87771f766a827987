"""Follows a command as the kernel would, from file to interpreter to loader, and says where it stops."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.binaries import elf
from harness.checks.workload.entrypoint import words
from harness.model.image import ImageConfig
from harness.model.report import Finding
from harness.model.units import shortened
from harness.targets.answers import Entry
from harness.targets.channel import Unanswered
from harness.targets.protocol import Session
from harness.targets.queries import Access, Entries, Locate, Read, Which

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_HEAD = 1 << 16
_MOST_STEPS = 30
_MACHINES = {"amd64": ("x86_64", "i386"), "arm64": ("aarch64", "arm"), "ppc64le": ("ppc64",), "s390x": ("s390x",)}
_TO_LF = "save it with LF line ends (dos2unix), and put `* text=auto eol=lf` in .gitattributes"
_BOM = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Step:
    argv: Sequence[str]
    role: str  # how the reader knows it: "the ENTRYPOINT", "the interpreter of /start.sh"
    may_be_absent: bool = False  # a job may replace it, or mount or make it first
    by_shell: bool = False  # which runs a file with no #! line itself


class Launch:
    def __init__(self, session: Session, config: ImageConfig, timeout: float) -> None:
        self.files: list[str] = []  # each that was judged
        self._session = session
        self._config = config
        self._timeout = timeout
        self._steps = 0

    def follow(self, step: Step) -> Iterator[Finding]:
        if not step.argv or not step.argv[0]:
            return
        if (steps := self._steps + 1) > _MOST_STEPS:
            yield _fault(
                step.argv[0], f"{step.role} leads back to itself", "a program", "a loop of scripts", "fix the #! line"
            )
            return
        self._steps = steps
        entry = self._find(step.argv[0])
        if entry is None or entry.dangling:
            yield self._missing(step, entry)
            return
        self.files.append(entry.path)
        if entry.type != "file":
            summary = f"{entry.path}, {step.role}, is a {entry.type}"
            yield _fault(
                entry.path, summary, "a file", f"a {entry.type}", "see whether COPY made a folder of that name"
            )
            return
        if not self._may_run(entry):
            yield self._no_run_bit(step, entry)
        if (head := self._read(entry.path, 0, _HEAD)).startswith(elf.MAGIC):
            yield from self._binary(step, entry, head)
            yield from self._behind(step)
        else:
            yield from self._script(step, entry, head)

    def _behind(self, step: Step) -> Iterator[Finding]:
        if inner := words.wrapped(step.argv):
            yield from self.follow(replace(step, argv=inner, by_shell=True))  # execvp falls back on a shell
        elif (text := words.shell_text(step.argv)) is not None:
            if re.match(r"""\s*\[\s*['"][^'"]*['"]\s*[],]""", text) and not re.match(r"\s*\[\s.*\s]\s*[&|;]", text):
                summary = f"{step.role} is not valid JSON, so a shell is given the brackets"
                yield _fault(
                    step.argv[0], summary, '["program", "argument"]', "a broken list", "write it with double quotes"
                )
            else:
                yield from self.follow(Step(words.first_command(text), step.role, may_be_absent=True, by_shell=True))
        elif script := words.script_of(step.argv):
            path, is_shell = self._absolute(script), words.name_of(step.argv[0]) in words.SHELLS
            entry = self._entry(path) or (self._find(script) if is_shell else None)
            if entry is None or entry.dangling:
                yield self._missing(Step([path], f"the script of {step.role}", may_be_absent=True), entry)
            elif entry.type == "file":
                self.files.append(entry.path)
                yield from self._unreadable(entry)
                yield from _crlf_body(entry.path, self._read(entry.path, 0, _HEAD)) if is_shell else ()

    def _script(self, step: Step, entry: Entry, head: bytes) -> Iterator[Finding]:
        path, line = entry.path, head.partition(b"\n")[0][:255]
        yield from self._unreadable(entry) if self._may_run(entry) else ()
        if not line.startswith(b"#!"):
            if step.by_shell:
                yield from _crlf_body(path, head)
                return
            is_marked = line.startswith(_BOM + b"#!")
            cause = "has a byte-order mark before its #!" if is_marked else "has no #! line" if head else "is empty"
            fix = "save it as UTF-8 with no BOM" if is_marked else "make #!/bin/sh, or another interpreter, its line 1"
            yield _fault(path, f"{path}, {step.role}, {cause}", "#! as its first two bytes", "exec format error", fix)
            return
        interpreter = line[2:].decode("utf-8", "replace").split()
        if line.endswith(b"\r") and interpreter[1:2] != ["-S"]:  # env -S takes a CR for a space
            found = f'the kernel looks for "{" ".join(interpreter)}\\r": no such file or directory'
            yield _fault(path, f"{path}, {step.role}, has CRLF line ends", "LF line ends", found, _TO_LF)
            return
        if interpreter[2:] and words.name_of(interpreter[0]) == "env" and not interpreter[1].startswith("-"):
            summary = f"{path}, {step.role}, has several words after env on its #! line"
            found = f'the kernel passes them as one, and there is no "{" ".join(interpreter[1:])}"'
            yield _fault(path, summary, "one word, or -S before them", found, f"write #!{interpreter[0]} -S")
            return
        role = f"the interpreter of {path}"
        yield from self.follow(Step([*map(self._absolute, interpreter[:1]), *interpreter[1:]], role))
        if any(words.name_of(word) in words.SHELLS for word in interpreter):
            yield from _crlf_body(path, head)
            # The script may change PATH, the folder and the files first, so only a plain fault of a full path counts.
            if re.search(rb'^\s*exec "?\$\{?@', head, re.MULTILINE) and "".join(step.argv[1:2]).startswith("/"):
                handed = self.follow(Step(step.argv[1:], f"which {path} starts", may_be_absent=True, by_shell=True))
                yield from (
                    found.model_copy(update={"severity": None if found.fix == _TO_LF else "warning"})
                    for found in handed
                )

    def _binary(self, step: Step, entry: Entry, head: bytes) -> Iterator[Finding]:
        def read(offset: int, size: int) -> bytes:
            is_held = offset + size <= len(head)
            return head[offset : offset + size] if is_held else self._read(entry.path, offset, size)

        who, platform = f"{entry.path}, {step.role},", self._config.platform
        try:
            facts = elf.parse(read, entry.size)
        except elf.Malformed as error:
            yield _fault(entry.path, f"{who} {error}", "a whole program", "a damaged file", "copy or download it again")
            return
        runs = _MACHINES.get(platform.partition("/")[2].partition("/")[0])
        if runs and str(facts.machine) not in runs:
            summary = f"{who} is built for {facts.machine}, but the image is for {platform}"
            fix = "build or download it for the image's platform: see TARGETARCH, and any --platform on a FROM line"
            yield _fault(entry.path, summary, f"a program for {runs[0]}", "exec format error", fix)
        elif facts.interpreter and not ((loader := self._entry(facts.interpreter)) and not loader.dangling):
            fix = "build it on the final stage's base (musl and glibc do not mix), or link it statically"
            summary = f"{who} needs the loader {facts.interpreter}, which is missing"
            yield _fault(
                entry.path, summary, facts.interpreter, "no such file or directory, for a file that exists", fix
            )

    def _missing(self, step: Step, link: Entry | None) -> Finding:
        name = shortened(step.argv[0])
        expected, found, fix = "a program in the image", "no such file", "COPY or install it in the final stage"
        says = "is missing" if "/" in name else "is not on PATH"
        if link:
            name, says = link.path, f"is a dangling link to {link.link}"
            fix = "ship what it links to: it may have stayed in the builder stage"
        elif other := self._elsewhere(words.name_of(step.argv[0])):
            says += f", but there is {other}"
            on_path = f"set ENV PATH={posixpath.dirname(other)}:$PATH in the final stage; a builder's ENV stays there"
            fix = f"name {other}, or put the file at {name}" if "/" in name else on_path
        if "/" not in name:
            found = f"not in {shortened(self._path)}"
        mounted = any(name.startswith(volume.rstrip("/") + "/") for volume in self._config.volumes)
        problem = Finding(
            code="entrypoint.missing",
            subject=name,
            summary=f"{name}, {step.role}, {says}",
            expected=expected,
            found=found,
            fix=fix,
        )
        return problem.as_warning() if step.may_be_absent or mounted else problem

    def _no_run_bit(self, step: Step, entry: Entry) -> Finding:
        user = self._session.identity.name
        says = f"may not be run by {user}" if entry.mode & 0o111 else "has no run bit"
        fix = "COPY --chmod=755, or record the bit in git: git update-index --chmod=+x"
        if entry.mode & 0o001:
            fix = f"move it, and what it links to, out of folders that {user} cannot enter, such as /root"
        found = f"mode {entry.mode:o}, owner {entry.owner or entry.uid}: permission denied"
        return _fault(entry.path, f"{entry.path}, {step.role}, {says}", f"a file that {user} may run", found, fix)

    def _unreadable(self, entry: Entry) -> Iterator[Finding]:
        identity = self._session.identity
        if identity.python and identity.uid:
            rights = self._session.ask(Access(entry.path)).get(entry.path)
            if rights and not rights.readable:
                summary = f"the script {entry.path} is not readable by {identity.name}"
                yield _fault(
                    entry.path, summary, "a script that can be read", f"mode {entry.mode:o}", "COPY --chmod=755"
                )

    def _may_run(self, entry: Entry) -> bool:
        identity = self._session.identity
        if not entry.mode & 0o111 or not identity.python or not identity.uid:
            return bool(entry.mode & 0o111)
        return self._session.ask(Which((entry.path,))) is not None

    @property
    def _path(self) -> str:
        return self._session.identity.env.get("PATH") or _DEFAULT_PATH

    def _find(self, name: str) -> Entry | None:
        """On PATH, a file that cannot be run counts only if no later one can."""
        if "/" in name:
            return self._entry(self._absolute(name))
        passed_over = None
        for folder in self._path.split(":")[:100]:
            try:
                entry = self._entry(self._absolute(posixpath.join(folder, name)))
            except Unanswered as error:
                if error.fault != "denied":
                    raise
                continue  # on a target with no root; the runtime passes over such a folder too
            if entry:
                if entry.type == "file" and self._may_run(entry):
                    return entry
                passed_over = passed_over or entry
        return passed_over

    def _absolute(self, path: str) -> str:
        return posixpath.join(self._config.workdir, path.removeprefix("./"))

    def _entry(self, path: str) -> Entry | None:
        literal = re.sub(r"[*?[]", r"[\g<0>]", path.replace("\0", ""))
        return next(iter(self._session.ask(Entries(literal, timeout=self._timeout))), None)

    def _read(self, path: str, offset: int, size: int) -> bytes:
        return self._session.ask(Read(path, size, offset, timeout=self._timeout)) or b""

    def _elsewhere(self, name: str) -> str | None:
        with suppress(Unanswered):
            found = (self._entry(path) for path in self._session.ask(Locate(name)))
            return next((entry.path for entry in found if entry and entry.type == "file"), None)
        return None


def _crlf_body(path: str, text: bytes) -> Iterator[Finding]:
    """A stray CR may be data, as in a here-document."""
    lines, crlf = text.count(b"\n"), text.count(b"\r\n")
    if crlf and 2 * crlf >= lines:
        found = "a shell takes each CR as part of the line's last word"
        problem = Finding(
            code="entrypoint.cannot-start",
            subject=path,
            summary=f"{path} has CRLF line ends",
            expected="LF line ends",
            found=found,
            fix=_TO_LF,
        )
        yield problem if crlf == lines else problem.as_warning()


def _fault(path: str, summary: str, expected: str, found: str, fix: str) -> Finding:
    return Finding(
        code="entrypoint.cannot-start", subject=path, summary=summary, expected=expected, found=found, fix=fix
    )
