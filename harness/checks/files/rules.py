"""The rules of `file` and `tree`. `qualify` gives them facts from the image, and `lint` from the Dockerfile."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from harness.checks import patterns
from harness.model.report import Finding
from harness.model.units import count, format_size, listing

if TYPE_CHECKING:
    from harness.checks.files.file import FileCheck
    from harness.checks.files.tree import TreeCheck

_RUN_BITS = {"owner": 0o100, "group": 0o010, "other": 0o001, "any": 0o111}
_NARROW = "COPY only the files that are needed, by name, or add the rest to .dockerignore"
RECOPY = "copy the right file, and rebuild the image"


def finding(code: str, path: str, says: str, expected: str, found: str, fix: str) -> Finding:
    return Finding(code=code, subject=path, summary=f"{path} {says}", expected=expected, found=found, fix=fix)


def missing(path: str, elsewhere: Sequence[str] = (), found: str = "nothing there") -> Finding:
    """`elsewhere` are other paths with the same name."""
    if not elsewhere:
        return finding("file.missing", path, "is missing", path, found, copy_fix(path))
    found += f"; the name is used at {listing(elsewhere)}"
    fix = f"if that is the one, change the COPY destination to {posixpath.dirname(path).rstrip('/')}/"
    return finding("file.missing", path, f"is missing, but there is {elsewhere[0]}", path, found, fix)


def copy_fix(path: str) -> str:
    return f"COPY it to {path} in the final stage: what only the builder stage copies is not shipped"


def unwanted(pattern: str, paths: Sequence[str]) -> Finding:
    return Finding(
        code="file.unwanted",
        subject=pattern,
        summary=f"{listing(paths, 3)} must not exist",
        expected=f"nothing at {pattern}",
        found=listing(paths, 20),
        fix="leave it out with .dockerignore or a narrower COPY; deleting it later keeps it in a layer",
    )


def dangling(path: str, link: str | None) -> Finding:
    fix = "ship what the link points to in the final stage too"
    return finding("file.missing", path, "is a dangling symlink", "something at its end", f"a link to {link}", fix)


def wrong_type(check: "FileCheck", path: str, kind: str) -> Finding | None:
    """Nothing else is judged of such a path."""
    if check.type in (None, kind) and (kind == "file" or not check.judges_content):
        return None
    fix = "check the COPY's source and destination; the size of a folder is a `tree` check"
    wanted = "file" if check.judges_content else check.type
    return finding("file.type", path, f"is a {kind}", f"a {wanted}", f"a {kind}", fix)


def wrong_account(path: str, key: str, wanted: str | None, actual: object, found: str, fix: str) -> Finding:
    """`key` is `owner` or `group`."""
    says = f"{'is owned by' if key == 'owner' else 'has group'} {actual}, not {wanted}"
    return finding("file.owner", path, says, f"{key} {wanted}", f"{key} {found}", fix)


def chown_fix(owner: str | None, group: str | None, *numbers: int | None) -> str:
    """A number of -1 is an account that the image does not know."""
    account = f"{owner or 'USER'}:{group}" if group else owner
    create = f"create {account} in the final stage, which does not know it; then " if -1 in numbers else ""
    return f"{create}copy it with COPY --chown={account}"


def of_mode(check: "FileCheck", path: str, mode: int) -> Iterator[Finding]:
    found = f"mode {mode:04o}"
    if check.mode not in (None, mode):
        says, fix = f"has {found}, not {check.mode:04o}", f"copy it with COPY --chmod={check.mode:o}"
        yield finding("file.permissions", path, says, f"mode {check.mode:04o}", found, fix)
    if check.executable_by and not mode & _RUN_BITS[check.executable_by]:
        by, fix = f"executable by {check.executable_by}", "copy it with COPY --chmod=755"
        yield finding("file.permissions", path, f"is not {by}: it has {found}", by, found, fix)


def of_access(
    check: "FileCheck", path: str, right: str, is_allowed: bool, user: object, found: str
) -> Iterator[Finding]:
    """`right` is `readable` or `writable`."""
    if getattr(check, right) not in (None, is_allowed):
        allowed, denied = f"{right} by {user}", f"not {right} by {user}"
        actual, expected = (allowed, denied) if is_allowed else (denied, allowed)
        fix = "change its owner (COPY --chown) or mode; the folders above it and the mount count too"
        yield finding("file.permissions", path, f"is {actual}", expected, found, fix)


def of_content(
    check: "FileCheck", path: str, size: int, sha256: str | None, lacks: Collection[str]
) -> Iterator[Finding]:
    """`lacks` are those of the check's `searched_texts` that the file does not hold."""
    if check.sha256 not in (None, sha256):
        yield finding("file.content", path, "has another sha256", f"sha256 {check.sha256}", f"sha256 {sha256}", RECOPY)
    for text in check.contains:
        if text in lacks:
            found = f"{format_size(size)} without it"
            yield finding("file.content", path, f"does not contain {text!r}", f"the text {text!r}", found, RECOPY)
    for text in check.not_contains:
        if any(spelling not in lacks for spelling in patterns.spellings(text)):
            fix = "take it out, and rebuild the image"
            yield finding("file.content", path, f"contains {text!r}", f"no {text!r}", "that text", fix)
    found = count(size, "byte")
    if check.min_size is not None and size < check.min_size:
        expected, fix = f"at least {count(check.min_size, 'byte')}", "look for a cut-off download or a Git LFS pointer"
        yield finding("file.size", path, f"is too small: {found}", expected, found, fix)
    if check.max_size is not None and size > check.max_size:
        expected, fix = f"at most {count(check.max_size, 'byte')}", "make it smaller, or raise `max_size`"
        yield finding("file.size", path, f"is too large: {found}", expected, found, fix)


def of_text(check: "FileCheck", path: str, text: str) -> Iterator[Finding]:
    """Says where, and never what the file says there: it may hold a secret."""
    for pattern in check.matches:
        if not patterns.search(pattern, text, check.limit):
            says, found = f"does not match /{pattern}/", f"{format_size(len(text.encode()))} without it"
            yield finding("file.content", path, says, f"text matching /{pattern}/", found, patterns.FIX)
    for pattern in check.not_matches:
        if match := patterns.search_unwanted(pattern, text, check.limit):
            place, fix = f"on line {patterns.line_of(match)}", "take it out of the file, and rebuild the image"
            says = f"matches /{pattern}/ {place}"
            yield finding("file.content", path, says, f"no text matching /{pattern}/", f"a match {place}", fix)


def not_a_directory(path: str, kind: str) -> Finding:
    fix = "end the COPY destination with /"
    return finding("tree.not-a-directory", path, f"is a {kind}", "a directory", f"a {kind}", fix)


def allowed_files(check: "TreeCheck") -> str:
    return f"only {listing(check.only, 20)}" if check.only else "no files"


def unexpected(check: "TreeCheck", says: str, names: Iterable[str], found: str) -> Finding:
    return finding("tree.unexpected", check.path, says, allowed_files(check), found, _narrow_fix(names))


def forbidden(check: "TreeCheck", verb: str, name: str, names: Iterable[str], found: str) -> Finding:
    """One for each path, so that accepting one leaves the others."""
    return Finding(
        code="tree.forbidden",
        subject=posixpath.join(check.path, name.rstrip("/")),
        summary=f"{check.path} {verb} forbidden {name}",
        expected=f"nothing like {listing(check.forbid)}",
        found=found,
        fix=_narrow_fix(names),
    )


def of_tree_size(check: "TreeCheck", size: int) -> Iterator[Finding]:
    if check.max_size is not None and size > check.max_size:
        says, expected = f"is too large: {format_size(size)}", f"at most {count(check.max_size, 'byte')}"
        yield finding("file.size", check.path, says, expected, count(size, "byte"), _NARROW)


def _narrow_fix(names: Iterable[str]) -> str:
    if any(name.rstrip("/").endswith("venv") for name in names):
        return f"a venv was copied: delete it in the builder after the sync; {_NARROW}"
    return _NARROW
