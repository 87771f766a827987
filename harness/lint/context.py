"""The build context as the builder would receive it. Links are never followed on the host."""

import os
import stat
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from harness.documents.document import DocumentError
from harness.documents.text import read_text
from harness.lint.accounts import ROOT
from harness.lint.files import Content, Doubt, Files, Node, opened
from harness.lint.ignore import Ignore
from harness.lint.listing import Listing
from harness.model.errors import InputError


@dataclass(frozen=True)
class BuildContext:
    folder: Path
    ignore: Ignore
    ignore_file: Path

    @classmethod
    def open(cls, folder: Path, dockerfile: Path, classic: bool = False) -> "BuildContext":
        if not folder.is_dir():
            raise InputError(f"the build context {folder} is not a folder", "fix `build.context`, or give --context")
        own = dockerfile.with_name(f"{dockerfile.name}.dockerignore")
        file = own if os.path.lexists(own) and not classic else folder / ".dockerignore"
        lines = read_within(file, folder).split("\n") if os.path.lexists(file) else []
        return cls(folder, Ignore.of(lines), file)

    @cached_property
    def files(self) -> Files:
        return Files(self._folder("", 0o755))

    @cached_property
    def unfiltered(self) -> Files:
        return replace(self, ignore=Ignore()).files

    def _folder(self, prefix: str, mode: int) -> Node:
        return Node("directory", 0, ROOT, ROOT, mode, children=Listing(cache(lambda: self._list(prefix))))

    def _list(self, prefix: str) -> dict[str, Node]:
        try:
            with os.scandir(self.folder / prefix) as entries:
                found = {entry.name: self._node(prefix + entry.name, entry) for entry in entries}
        except OSError as error:
            raise InputError(f"{self.folder / prefix} cannot be read: {error.strerror}") from None
        return {name: node for name in sorted(found) if (node := found[name])}

    def _node(self, path: str, entry: os.DirEntry[str]) -> Node | None:
        is_ignored = self.ignore.excluding(path) is not None
        mode = stat.S_IMODE(entry.stat(follow_symlinks=False).st_mode)
        if entry.is_dir(follow_symlinks=False):
            folder = self._folder(f"{path}/", mode)
            return self._remnant(path, folder) if is_ignored else folder
        if is_ignored:
            return None
        if entry.is_symlink():
            return Node("symlink", 0, ROOT, ROOT, 0o777, link=os.readlink(entry.path))
        is_regular = entry.is_file(follow_symlinks=False)
        return Node("file", 0, ROOT, ROOT, mode, Content(Path(entry.path))) if is_regular else None

    def _remnant(self, path: str, folder: Node) -> Node | None:
        """What `!` patterns keep of an ignored folder."""
        is_named = self.ignore.names_within(path)
        if not self.ignore.may_keep_within(path) or not (folder.children or is_named):
            return None
        if is_named and not all(child.maybe for child in folder.children.values()):
            return folder
        doubt = Doubt(0, f"builders differ in what a ! pattern keeps of the ignored folder {path}")
        folder = opened(folder, doubt) if is_named else folder
        return folder.throughout(lambda node: replace(node, maybe=True, doubt=doubt))


def confined(file: Path, folder: Path) -> Path:
    """The file itself. It may be named outside the folder, but no link may carry it out."""
    real, named = Path(os.path.realpath(file)), Path(os.path.abspath(file))
    is_named_inside = named.is_relative_to(os.path.abspath(folder))
    homes = [folder] if is_named_inside else [folder, named.parent]
    if not any(real.is_relative_to(os.path.realpath(home)) for home in homes):
        raise InputError(f"{file} is a link that leads outside {folder}", "replace the link with the file itself")
    if not real.is_file():
        raise InputError(f"{file} is not a file")
    return real


def read_within(file: Path, folder: Path) -> str:
    try:
        return read_text(confined(file, folder))
    except DocumentError as error:
        raise InputError(str(error)) from None
