"""The lines of /etc/passwd and /etc/group."""

from dataclasses import dataclass

from harness.model.errors import HarnessError

FILES = {"user": "/etc/passwd", "group": "/etc/group"}
LARGEST = 4 << 20


@dataclass(frozen=True)
class Row:
    name: str
    number: int
    rest: tuple[str, ...]  # a user's gid, comment, home and shell; a group's members


def rows(data: bytes | None) -> list[Row]:
    """An image with no such file has no accounts."""
    if data and len(data) >= LARGEST:
        raise HarnessError(f"could not tell: the list of accounts is over the limit of {LARGEST >> 20} MiB")
    lines = (line.strip().split(":") + [""] * 6 for line in (data or b"").decode(errors="replace").split("\n"))
    return [
        Row(name, int(number), tuple(rest[:4]))
        for name, _, number, *rest in lines
        if number.isascii() and number.isdigit() and len(number) < 11 and not name.startswith("#")
    ]
