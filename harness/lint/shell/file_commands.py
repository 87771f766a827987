"""rm, mkdir, cp, chown and their kin."""

import posixpath
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from harness.lint.accounts import Id
from harness.lint.files import Content, Doubt, Node, anything, ensured, merged
from harness.lint.modes import changed_mode, is_absolute
from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.lint.stage import CACHE_TAG
from harness.shell.expansion import UNKNOWN

_QUIET = ("-f", "-v", "--force", "--verbose")
_RECURSIVE = ("-r", "-R", "--recursive")
_TARGET = ("-t", "--target-directory")
_NO_TARGET = ("-T", "--no-target-directory")
_CACHE_BUCKETS = ("archive-v", "wheels-v", "sdists-v", "git-v")


def rm(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words)
    for word in arguments.operands:
        folder, name = posixpath.split(process.path(word))
        node = process.get(word, follow=False)
        if name.startswith(_CACHE_BUCKETS) and (cache := process.get(folder)) and CACHE_TAG in cache.children:
            damage_cache(process, folder)
        if UNKNOWN in word or not node or node.kind != "directory" or arguments.has(*_RECURSIVE):
            process.put(word, None)
            tag = node and node.children.get(CACHE_TAG, node)
            for warming in tag.warmed if tag and process.is_sure else ():
                process.stage.lost.setdefault(warming, (process.line, "this RUN removes it"))


def damage_cache(process: Process, cache: str) -> None:
    doubt = Doubt(process.line, "this RUN removes a part of the cache", "removal")
    process.stage.files = process.stage.files.doubt(process.path(f"{cache}/{CACHE_TAG}"), doubt)


def rmdir(process: Process, words: Sequence[str]) -> None:
    for word in _plain(words, "-v", "--ignore-fail-on-non-empty").operands:
        if (node := process.get(word)) and node.rest:
            raise NotUnderstood
        if node and not node.children:
            process.put(word, None)


def mkdir(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, ("-m", "--mode"))
    for word in arguments.operands:
        is_new = process.get(word) is None
        process.make_folder(word)
        if is_new and (mode := arguments.value("-m", "--mode")):
            _change(process, word, False, _with_mode(mode))


def touch(process: Process, words: Sequence[str]) -> None:
    for word in _plain(words, "-a", "-m").operands:
        if (node := process.get(word)) is None:
            process.write(word, Content(b""))
        elif node.maybe:
            process.put(word, replace(ensured(node, process.new(is_folder=False)), kind=node.kind), follow=True)


def tee(process: Process, words: Sequence[str]) -> None:
    for word in Arguments.of(words).operands:
        process.write(word)


def sed(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, ("-e", "--expression", "-f", "--file"))
    if arguments.has("-i", "--in-place"):
        if any(word.startswith(("-i", "--in-place=")) and word not in ("-i", "-iE") for word in words):
            raise NotUnderstood  # it leaves a backup
        for word in arguments.operands[0 if arguments.has("-e", "--expression", "-f", "--file") else 1 :]:
            process.write(word)
            if not process.is_root:  # the new file is the user's own
                _change(process, word, False, lambda node: replace(node, owner=process.user.id, group=None))


def chown(process: Process, words: Sequence[str]) -> None:
    arguments = _plain(words, *_QUIET, *_RECURSIVE, "-h", "--no-dereference", "-c")
    user, colon, group = arguments.operands[0].partition(":")
    accounts = process.stage.accounts
    changes: dict[str, Id | None] = {"owner": accounts.id("user", user)} if user else {}
    if colon:
        changes["group"] = accounts.id("group", group) if group else accounts.user(user).group
    if not process.is_root:  # it fails, unless it changes next to nothing
        changes.pop("owner", None)
    deep, follow = arguments.has(*_RECURSIVE), not arguments.has("-h", "--no-dereference", *_RECURSIVE)
    kind = ("chown", *changes)
    for word in arguments.operands[1:]:
        _change(process, word, deep, lambda node: replace(node, **changes), follow, kind)  # type: ignore[arg-type]


def chgrp(process: Process, words: Sequence[str]) -> None:
    group = _plain(words, *_QUIET, *_RECURSIVE, "-h").operands[0]
    at = words.index(group)
    chown(process, [*words[:at], f":{group}", *words[at + 1 :]])


def chmod(process: Process, words: Sequence[str]) -> None:
    arguments = _plain(words, *_QUIET, "-R", "--recursive", "-c")
    kind = ("chmod", spec) if is_absolute(spec := arguments.operands[0]) else None
    for word in arguments.operands[1:]:
        _change(process, word, arguments.has(*_RECURSIVE), _with_mode(spec), kind=kind)


def ln(process: Process, words: Sequence[str]) -> None:
    arguments = _plain(words, *_QUIET, *_TARGET, *_NO_TARGET, "-s", "--symbolic", "-n", "-r", "--relative")
    for source, target in _pairs(process, arguments, follow=not arguments.has("-n")):
        if not arguments.has("-s", "--symbolic") or UNKNOWN in source + target:
            process.doubt(target, "this RUN makes a link there")
            continue
        source = process.path(source) if arguments.has("-r", "--relative") else source
        process.put(target, replace(process.new(False), kind="symlink", link=source, mode=0o777))
        end = posixpath.join(posixpath.dirname(target), source)
        if not process.is_sure and (node := process.get(end)) and node.kind == "directory":
            process.doubt(end, "this RUN may make a link through which it is changed", may_vanish=False)


def mv(process: Process, words: Sequence[str]) -> None:
    for source, target in _pairs(process, _plain(words, *_QUIET, *_TARGET, *_NO_TARGET)):
        node = _source(process, source, follow=False)
        process.put(source, None)
        process.put(target, replace(node, line=process.line))


def cp(process: Process, words: Sequence[str]) -> None:
    arguments = _plain(words, *_QUIET, *_RECURSIVE, *_TARGET, *_NO_TARGET, "-a", "--archive", "-p")
    keeps = arguments.has("-a", "--archive", "-p")

    def copied(node: Node) -> Node:
        if not (keeps and process.is_root):
            node = replace(node, owner=process.user.id, group=None if keeps else process.user.group)
        if not keeps and node.kind != "symlink":
            node = replace(node, mode=None if None in (node.mode, process.umask) else (node.mode or 0) & 0o755)
        return replace(node, line=process.line)

    for source, target in _pairs(process, arguments):
        follow = not arguments.has(*_RECURSIVE, "-a", "--archive") or source.endswith(("/", "/."))
        node, old = _source(process, source, follow).throughout(copied), process.get(target)
        process.put(target, merged(old, node if keeps else _keeping_attributes(old, node)), follow=True)


def install(process: Process, words: Sequence[str]) -> None:
    valued = ("-o", "--owner", "-g", "--group", "-m", "--mode", *_TARGET)
    arguments = _plain(words, *valued, *_NO_TARGET, "-d", "--directory", "-D", "-v", "-p", "-c", valued=valued)
    accounts, mode = process.stage.accounts, arguments.value("-m", "--mode") or "755"
    owner, group = arguments.value("-o", "--owner"), arguments.value("-g", "--group")

    def installed(node: Node) -> Node:
        return replace(
            node,
            owner=accounts.id("user", owner) if owner else node.owner,
            group=accounts.id("group", group) if group else node.group,
            mode=changed_mode(mode, 0, node.kind == "directory"),
        )

    if arguments.has("-d", "--directory"):
        for word in arguments.operands:
            process.make_folder(word)
            _change(process, word, False, installed)
    else:
        for source, target in _pairs(process, arguments):
            process.put(target, installed(replace(process.new(False), content=_source(process, source).content)))


def copy_somehow(process: Process, words: Sequence[str]) -> None:
    """rsync, and any form of cp, install or ln that is not followed: only the destination changes."""
    arguments = Arguments.of(words, (*_TARGET, "--exclude", "--include", "-e"))
    if not arguments.operands or arguments.has("--remove-source-files"):
        raise NotUnderstood
    folder, sources = arguments.value(*_TARGET), list(arguments.operands)
    target, cause = folder or (sources.pop() if sources[1:] else "."), "this RUN copies something there"
    node = process.get(target)
    is_exact = not arguments.has("--parents", "-R", "--relative", "--delete", *_NO_TARGET)
    if node and node.kind == "directory" and not node.maybe and is_exact:
        for source in sources:
            process.doubt(posixpath.join(target, posixpath.basename(source)), cause, may_vanish=False)
    else:
        process.doubt(target, cause, may_vanish=arguments.has("--delete"))


def _plain(words: Sequence[str], *known: str, valued: Sequence[str] = _TARGET) -> Arguments:
    arguments = Arguments.of(words, valued)
    if not arguments.only(*known) or not arguments.operands:
        raise NotUnderstood
    return arguments


def _with_mode(spec: str) -> Callable[[Node], Node]:
    def change(node: Node) -> Node:
        mode = changed_mode(spec, node.mode, node.kind == "directory") if node.kind or not node.maybe else None
        return node if node.kind == "symlink" else replace(node, mode=mode)

    return change


def _change(
    process: Process, word: str, deep: bool, change: Callable[[Node], Node], follow: bool = True, kind: Hashable = None
) -> None:
    def stamped(node: Node) -> Node:
        return replace(change(node), line=process.line)

    if UNKNOWN in word or not process.is_sure:
        process.blur(word, deep, change)
    elif node := process.get(word, follow):
        process.put(word, node.throughout(stamped, kind) if deep else stamped(node), follow)


def _source(process: Process, word: str, follow: bool = True) -> Node:
    """It exists, or the build would stop; so if it is not listed, something unseen put it there."""
    node = process.get(word, follow) if UNKNOWN not in word else None
    return replace(node or anything(Doubt(process.line, f"this RUN takes it from {word}")), maybe=False)


def _pairs(process: Process, arguments: Arguments, follow: bool = True) -> Iterator[tuple[str, str]]:
    sources, folder = list(arguments.operands), arguments.value(*_TARGET)
    target = folder or (sources.pop() if len(sources) > 1 else ".")
    node = process.get(target, follow)
    is_folder = bool(folder or len(sources) > 1 or (node and node.kind == "directory" and not node.maybe))
    if target.endswith("/") and (node or _source(process, sources[0]).kind != "directory"):
        is_folder = True
    if not is_folder and node and node.maybe and node.kind != "file" and not arguments.has(*_NO_TARGET):
        raise NotUnderstood  # it may land at the target, or within it
    for source in sources:
        within = is_folder and not arguments.has(*_NO_TARGET)
        yield source, posixpath.join(target, posixpath.basename(source.rstrip("/"))) if within else target


def _keeping_attributes(old: Node | None, new: Node) -> Node:
    """A plain cp writes into what is already there."""
    if old is None:
        return new
    children = {name: _keeping_attributes(old.child(name), child) for name, child in new.children.items()}
    return replace(new, owner=old.owner, group=old.group, mode=old.mode, doubt=old.doubt).with_children(children)
