"""The modes that chmod and COPY --chmod take."""

import re

_CLAUSE = re.compile(r"([ugoa]+)([-+=])([rwxX]*)")
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}


def is_absolute(spec: str) -> bool:
    """Whether it sets and clears the same bits whatever the mode was, as `a+X` and `g=u` do not."""
    return not re.search(r"[-+=][^,]*[Xugo]", spec)


def changed_mode(spec: str, mode: int | None, is_folder: bool) -> int | None:
    """None where the old mode matters and is not known, or the spelling is a rare one."""
    if re.fullmatch(r"[0-7]{1,5}", spec):
        return int(spec, 8)
    for clause in spec.split(","):
        # With nobody named, the umask spares only the write bits.
        clause = {"+x": "a+x", "-x": "a-x", "+r": "a+r", "+rx": "a+rx", "+w": "u+w"}.get(clause, clause)
        if mode is None:
            return None
        who = 0
        if copied := re.fullmatch(r"([go])([+=])u", clause):
            letters, operator, bits = copied[1], copied[2], (mode >> 6 & 7) * 0o111
        elif found := _CLAUSE.fullmatch(clause):
            letters, operator, rights = found.groups()
            runs = "x" in rights or ("X" in rights and (is_folder or bool(mode & 0o111)))
            bits = 0o444 * ("r" in rights) | 0o222 * ("w" in rights) | 0o111 * runs
        else:
            return None
        for letter in letters:
            who |= _WHO[letter]
        mode = mode & ~(who & bits) if operator == "-" else (mode & ~who if operator == "=" else mode) | who & bits
    return mode
