"""useradd, groupadd and their Debian and BusyBox spellings."""

from collections.abc import Sequence
from dataclasses import replace

from harness.lint.accounts import as_number
from harness.lint.files import Doubt
from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.shell.expansion import UNKNOWN

_USERADD = (
    "-u", "--uid", "-g", "--gid", "-G", "--groups", "-d", "--home-dir", "--home", "-s", "--shell", "-c", "--comment",
    "-p", "--password", "-k", "--skel", "-K", "--key", "-b", "--base-dir", "-e", "-f",
)  # fmt: skip
_ADDUSER = ("-u", "--uid", "--gid", "-G", "--ingroup", "-h", "--home", "-s", "--shell", "-g", "--gecos", "--comment")


def groupadd(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, ("-g", "--gid", "-K", "-p"))
    if len(arguments.operands) == 1:
        number = as_number(arguments.value("-g", "--gid")) if process.is_sure else None
        process.stage.accounts = process.stage.accounts.with_group(arguments.operands[0], number)


def useradd(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, _USERADD)
    if len(arguments.operands) != 1:
        raise NotUnderstood
    name = arguments.operands[0]
    home = arguments.value("-d", "--home-dir", "--home") or f"{arguments.value('-b', '--base-dir') or '/home'}/{name}"
    group = arguments.value("-g", "--gid") or ("users" if arguments.has("-N", "--no-user-group") else None)
    _add(process, arguments, group, home, "useradd -r" if arguments.has("-r", "--system") else "useradd")
    if arguments.has("-m", "--create-home"):
        _make_home(process, name, home)


def adduser(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, _ADDUSER)
    if len(arguments.operands) != 1:  # with two, it only joins a group
        return
    name, is_system = arguments.operands[0], arguments.has("--system", "-S")
    home = arguments.value("-h", "--home") or (UNKNOWN if is_system else f"/home/{name}")
    own_group = arguments.has("--group") or not is_system
    group = arguments.value("--gid", "-G", "--ingroup") or (None if own_group else UNKNOWN)
    _add(process, arguments, group, home, "adduser --system" if is_system else "adduser")
    if not arguments.has("--no-create-home", "-H") and home != UNKNOWN:
        _make_home(process, name, home)


def usermod(process: Process, words: Sequence[str]) -> None:
    """Joining a group changes nothing here. Any other change leaves the account's numbers unknown."""
    arguments = Arguments.of(words, (*_USERADD, "-l", "--login", "-n", "--new-name"))
    if arguments.operands and not arguments.only("-a", "--append", "-G", "--groups", "-s", "--shell", "-L", "-p"):
        name = arguments.value("-l", "--login", "-n", "--new-name") or arguments.operands[-1]
        accounts = process.stage.accounts.with_group(name, None)
        home = arguments.value("-d", "--home") or accounts.user(arguments.operands[-1]).home
        process.stage.accounts = accounts.with_user(name, as_number(arguments.value("-u", "--uid")), None, home, "")
        process.doubt("/home", "this RUN changes an account", may_vanish=False)


def _add(process: Process, arguments: Arguments, group: str | None, home: str, how: str) -> None:
    name, stage = arguments.operands[0], process.stage
    if not process.is_sure and name in stage.accounts.users:
        return
    number = as_number(arguments.value("-u", "--uid")) if process.is_sure else None
    # A user's own group gets the user's number, as long as that is free.
    is_free = all(known.number not in (number, None) for known in stage.accounts.groups.values())
    is_usual = number is not None and number >= 1000 and is_free and how != "useradd -r"
    accounts = stage.accounts if group else stage.accounts.with_group(name, number if is_usual else None)
    stage.accounts = accounts.with_user(name, number, accounts.id("group", group or name), home, how)
    if process.is_sure and stage.knows_its_users:
        stage.created[name] = process.line


def _make_home(process: Process, name: str, home: str) -> None:
    if process.get(home) is None:
        user, doubt = process.stage.accounts.user(name), Doubt(process.line, "the base's /etc/skel fills a new home")
        folder = replace(process.new(is_folder=True), owner=user.id, group=user.group, mode=None, doubt=doubt)
        dotfile = replace(folder, kind="file", maybe=True)
        process.put(home, folder.with_children(dict.fromkeys((".bash_logout", ".bashrc", ".profile"), dotfile)))
