"""Prints docs/codes.md."""

import sys

from harness.model.codes import codes

_HEAD = """# Finding codes

`harness explain CODE` prints one row of this page. [Findings](findings.md) says how to accept one.
`make docs` writes this page from `harness/model/codes.toml`.

| code | means | subject | fix |
|---|---|---|---|
"""


def page():
    rows = (
        f"| `{code.name}` | {' '.join(filter(None, [code.means, code.if_accepted]))} | {code.subject} | {code.fix} |\n"
        for code in codes().values()
    )
    return _HEAD + "".join(rows).replace("*", "\\*")


if __name__ == "__main__":
    sys.stdout.write(page())
