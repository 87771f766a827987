"""A layer's archive, from a few words."""

import io
import tarfile


def layer(*entries):
    """Each is `folder/`, `file=text`, `link->target` or `hard=>target`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for entry in entries:
            mark = next((mark for mark in ("->", "=>", "=") if mark in entry), None)
            name, _, rest = entry.partition(mark) if mark else (entry, "", "")
            member = tarfile.TarInfo(name)
            member.type = {"->": tarfile.SYMTYPE, "=>": tarfile.LNKTYPE, "=": tarfile.REGTYPE}.get(
                mark, tarfile.DIRTYPE
            )
            member.size, member.linkname = (len(rest), "") if mark == "=" else (0, rest)
            archive.addfile(member, io.BytesIO(rest.encode()))
    return buffer.getvalue()
