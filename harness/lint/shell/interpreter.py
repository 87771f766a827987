"""Follows a script: its variables, its folder, and which of its commands surely run."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from harness.lint.files import Content
from harness.lint.shell import commands, download_commands, file_commands
from harness.lint.shell.find_command import find
from harness.lint.shell.process import Arguments, Process
from harness.lint.shell.syntax import Chain, Command, Pipeline, Script, parse
from harness.lint.stage import CACHE_TAG
from harness.lint.uv_settings import UvSettings
from harness.shell.expansion import UNKNOWN, Expander, Field, has_glob
from harness.shell.lexer import ASSIGNMENT, Unbalanced

_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_SHEBANG = re.compile(rb"#!\s*\S*/(env\s+)?(ba|da|a|z)?sh\b")
_BRACES = re.compile(r"(?<!\$)\{([^{}\s'\"]*,[^{}\s'\"]*)\}")
# Programs that run the rest of their arguments: their options with a value, and how many operands come first.
_WRAPPERS = {
    "env": (("-u", "--unset"), 0),
    "exec": ((), 0),
    "time": ((), 0),
    "nice": (("-n",), 0),
    "timeout": (("-s", "-k", "--signal"), 1),
    "sudo": (("-u", "--user"), 0),
    "runuser": (("-u", "--user"), 0),
    "gosu": ((), 1),
    "su-exec": ((), 1),
}
_MOST_SCRIPT_BYTES = 64 << 10


def run_argv(process: Process, argv: Sequence[str]) -> None:
    """As a program of its own, so that it changes nothing in the shell that started it."""
    process, argv = process.child(), list(argv)
    while argv and (assignment := ASSIGNMENT.fullmatch(argv[0])):
        process.variables[assignment[1]] = assignment[2]
        process.exported.add(assignment[1])
        argv.pop(0)
    if not argv:
        return
    name = posixpath.basename(argv[0])
    if not next(process.commands_left, 0):
        process.doubt("/", "this RUN is too long to follow")
    elif name in _SHELLS or name == "su":
        _start_shell(process, name, argv[1:])
    elif name in _WRAPPERS:
        valued, skipped = _WRAPPERS[name]
        arguments = Arguments.of(argv[1:], valued, first_only=True)
        if name in ("sudo", "runuser", "gosu", "su-exec"):
            _become(process, arguments.value("-u", "--user") or "".join(arguments.operands[:skipped]))
        if name == "sudo" and not arguments.has("-E", "--preserve-env"):
            process.inherited, process.exported = {}, process.exported & {"HOME"}
        process.withhold(arguments.all("-u", "--unset") if name == "env" else ())
        run_argv(process, arguments.operands[skipped:])
    elif "/" in argv[0] and (script := _script_at(process, argv[0])) and _SHEBANG.match(script.encode()):
        _start_shell(process, "sh", argv)
    else:
        commands.apply(process, argv[0], argv[1:])


def _become(process: Process, user: str) -> None:
    process.user = process.stage.accounts.user(user)
    process.variables["HOME"] = process.user.home


def _script_at(process: Process, word: str) -> str | None:
    data = node.content.read() if (node := process.get(word)) else None
    return data.decode(errors="replace") if data is not None and len(data) <= _MOST_SCRIPT_BYTES else None


def _start_shell(process: Process, name: str, words: Sequence[str]) -> None:
    if name == "su":
        arguments = Arguments.of(words, ("-c", "--command", "-s", "--shell"))
        _become(process, next((word for word in arguments.operands if word != "-"), ""))
        if "-" in arguments.operands or arguments.has("-l", "--login"):
            process.cwd, process.inherited, process.exported = process.path(process.user.home), {}, {"HOME"}
        text, values = arguments.value("-c", "--command"), []
    else:
        arguments = Arguments.of(words, ("-o",), first_only=True)
        first, *values = arguments.operands or [""]
        text = first if arguments.has("-c") else _script_at(process, first) if first else process.stdin or None
        values = values[1:] if arguments.has("-c") else values
    if text is None:
        commands.unknown(process, name, words, is_script=True)
        return
    process.variables = {**process.env.maps[0], **{str(number): value for number, value in enumerate(values, 1)}}
    process.stdin = ""
    _Shell(process, has_braces=name in ("bash", "zsh")).run_text(text)


def _may_fail(command: Command) -> bool:
    if command.kind in ("group", "subshell") and command.body:
        return any(_may_fail(pipeline[-1]) for _, pipeline in command.body[-1])
    return command.kind == "simple" and bool(commands.TESTS & set(command.words[:1]))


class _Shell:
    def __init__(self, process: Process, has_braces: bool) -> None:
        self._process, self._has_braces = process, has_braces
        self._words = Expander(self._value, process.unset, output=self._output)
        self._has_left = False  # an `exit` that may have been reached, with success
        self._has_broken = False  # the same, for the rest of a loop
        self._may_have_moved = False  # a `cd` that holds only until its branch ends

    def run_text(self, text: str) -> None:
        try:
            self._script(parse(text), must_succeed=True)
        except Unbalanced:
            commands.unknown(self._process, "sh", [text], is_script=True)

    def _value(self, name: str) -> str | None:
        return self._process.cwd if name == "PWD" else self._process.value(name)

    def _subshell(self) -> "_Shell":
        return _Shell(self._process.child(), self._has_braces)

    def _output(self, text: str) -> str:
        process = self._process
        if text.split() == ["uv", "cache", "dir"]:
            return process.path(UvSettings(process.stage.files, process.cwd, process.env).cache)
        if not text.startswith("("):  # arithmetic
            self._subshell().run_text(text)
        match text.split():
            case ["pwd"]:
                return process.cwd
            case ["mktemp", *_]:
                return f"/tmp/tmp.{UNKNOWN}"
            case ["find" | "ls", *rest] if "|" not in text and not set(text) & set("$`"):
                return self._found(text.split()[0], rest)
        return UNKNOWN

    def _found(self, program: str, words: Sequence[str]) -> str:
        """A path that stands for all that `find` or `ls` may print."""
        words = [word.strip("'\"") for word in words]
        top = next((word for word in words[: 1 if program == "find" else None] if not word.startswith("-")), ".")
        if program == "ls" and has_glob(top):
            return re.sub(r"[*?]", UNKNOWN, top)
        return f"{top}/{UNKNOWN}" if program == "find" or top == "." else UNKNOWN

    @contextmanager
    def _only_if(self, is_sure: bool) -> Iterator[None]:
        before = self._process.is_sure
        self._process.is_sure = before and is_sure
        try:
            yield
        finally:
            self._process.is_sure = before

    def _script(self, script: Script, must_succeed: bool = False) -> None:
        for index, chain in enumerate(script):
            with self._only_if(not self._has_left and not self._has_broken):
                self._chain(chain, must_succeed and index == len(script) - 1)
            if self._may_have_moved and self._process.is_sure:
                self._process.cwd, self._may_have_moved = f"/{UNKNOWN}", False

    def _chain(self, chain: Chain, must_succeed: bool) -> None:
        """Commands are taken to succeed. A test may not, unless the build would stop with it."""
        last_fallback = max((index for index, (operator, _) in enumerate(chain) if operator == "||"), default=-1)
        is_sure = True
        for index, (operator, pipeline) in enumerate(chain):
            with self._only_if(operator == "&&" and (is_sure or (must_succeed and index > last_fallback))):
                self._pipeline(pipeline)
            last = pipeline[-1]
            is_sure = is_sure and not _may_fail(last)

    def _pipeline(self, pipeline: Pipeline) -> None:
        if len(pipeline) == 1:
            self._command(pipeline[0])
            return
        first, second = (self._plain_words(command) for command in pipeline[:2])
        if download_commands.ran_known_installer(self._process, first, second):
            return
        for command in pipeline:
            self._subshell()._command(command)
        if first[:1] == ["find"] and second[:1] == ["xargs"]:
            run = Arguments.of(second[1:], ("-I", "-n", "-P", "-L", "-d"), first_only=True).operands
            find(self._process, [*first[1:], "-exec", *(run or ["echo"])])
        elif any(command.words[:1] == ("xargs",) or command.kind != "simple" for command in pipeline[1:]):
            if first[:1] == ["find"]:
                find(self._process, [*first[1:], "-exec", UNKNOWN])
            elif first[:1] != ["cat"]:
                named = first[1:] or ["."] * (first == ["ls"])
                self._process.doubt_named(named, "this RUN passes it on through a pipe")

    def _plain_words(self, command: Command) -> list[str]:
        """Without running the commands within them."""
        words = replace(self._words, output=lambda _: UNKNOWN)
        return [words.text(word) for word in command.words if command.kind == "simple"]

    def _command(self, command: Command) -> None:
        process = self._process
        if not next(process.commands_left, 0):
            process.doubt("/", "this RUN is too long to follow")
            return
        self._redirect(command)
        if command.kind == "simple":
            self._simple(command.words)
        elif command.kind == "subshell":
            self._subshell()._script(command.body)
        elif command.kind == "loop" and command.words:
            values = self._expand(command.words[1:])
            for value in values or [UNKNOWN]:
                process.variables[command.words[0]] = value
                with self._only_if(bool(values) and UNKNOWN not in value):
                    self._script(command.body)
            self._has_broken = False
        else:
            with self._only_if(command.kind == "group"):
                self._script(command.body)

    def _redirect(self, command: Command) -> None:
        process = self._process
        process.stdin = ""
        for _, token in command.redirects:
            if (body := token.document) is not None:
                process.stdin = body if token.is_quoted else self._words.document(body)
        for operator, token in command.redirects:
            if operator.text in (">", ">>", ">|", "&>", "&>>"):
                is_copy = operator.text == ">" and operator.is_output and command.words == ("cat",)
                is_known = is_copy and UNKNOWN not in (process.stdin or UNKNOWN)
                process.write(self._words.text(token.text), Content(process.stdin.encode()) if is_known else None)

    def _simple(self, raw: Sequence[str]) -> None:
        process = self._process
        count = next((index for index, word in enumerate(raw) if not ASSIGNMENT.match(word)), len(raw))
        assignments = [self._assignment(word) for word in raw[:count]]
        if raw[count : count + 1] in (("export",), ("readonly",), ("local",)):
            assignments = [self._assignment(word) for word in raw[count + 1 :]]
            process.exported |= {word.partition("=")[0] for word in assignments if raw[count] == "export"}
            count = len(raw)
        match self._expand(raw[count:]):
            case []:
                for found in filter(None, map(ASSIGNMENT.fullmatch, assignments)):
                    process.variables[found[1]] = found[2] if process.is_sure else UNKNOWN
            case ["cd" | "pushd", *rest]:
                folder = rest[-1] if rest else process.variables.get("HOME", UNKNOWN)
                process.variables["OLDPWD"], before = process.cwd, process.variables.get("OLDPWD", UNKNOWN)
                process.cwd = process.path(before if folder == "-" else folder)
                self._may_have_moved |= not process.is_sure
            case ["popd"]:
                process.cwd = process.path(process.variables.pop("OLDPWD", UNKNOWN))
            case ["unset" | "read", *names]:
                process.variables |= dict.fromkeys(names, "" if raw[count] == "unset" and process.is_sure else UNKNOWN)
            case ["umask", mask]:
                process.umask = int(mask, 8) if re.fullmatch(r"[0-7]{1,4}", mask) and process.is_sure else None
            case ["break" | "continue", *_]:
                self._has_broken = True
            case ["exit" | "return", *status]:
                self._has_left |= status in ([], ["0"])
            case ["." | "source", path, *_]:
                if path.endswith("/bin/activate"):
                    process.variables["VIRTUAL_ENV"] = process.path(path.removesuffix("/bin/activate"))
                    process.exported.add("VIRTUAL_ENV")
                elif (text := _script_at(process, path)) is not None:
                    self.run_text(text)
                elif not path.endswith(("/os-release", "/env")):
                    commands.unknown(process, "source", [path])
            case argv:
                run_argv(process, [*assignments, *argv])

    def _assignment(self, word: str) -> str:
        found = ASSIGNMENT.fullmatch(word)
        return f"{found[1]}={self._words.text(found[2])}" if found else self._words.text(word)

    def _expand(self, raw: Sequence[str]) -> list[str]:
        words: list[str] = []
        for word in raw:
            spellings = [word]
            if braces := _BRACES.search(word[:4096]):  # /bin/sh is bash on some bases and not on others
                is_plain = self._has_braces and not _BRACES.search(word, braces.end()) and not set(word) & set("'\"")
                choices = braces[1].split(",") if is_plain else [UNKNOWN]
                spellings = [word[: braces.start()] + choice + word[braces.end() :] for choice in choices]
            for field in (field for spelling in spellings for field in self._words.fields(spelling)):
                words += self._matches(field, empties=raw[0] == "rm")
        return words

    def _matches(self, field: Field, empties: bool) -> list[str]:
        if not field.is_glob or UNKNOWN in field.text or field.text.startswith("-"):
            return [field.text]
        process = self._process
        paths, unsure = process.stage.files.glob(process.path(field.text), hidden=False)
        if empties:  # removing what is not listed changes nothing that is known, unless it is a cache's contents
            caches = [path for path in unsure if (node := process.get(path)) and CACHE_TAG in node.children]
            for cache in caches:
                if f"{cache}/{CACHE_TAG}" not in paths:
                    file_commands.damage_cache(process, cache)
            if field.text.endswith("/*") and process.is_sure and not has_glob(folder := field.text[:-1]):
                process.stage.note_unlisted(process.stage.files.real(process.path(folder)), None)
            return paths
        unlisted = re.sub(r"\[.*\]|[*?]", UNKNOWN, process.path(field.text))
        return [*[unlisted] * bool(unsure), *paths] or [field.text]
