"""For an import that failed: a file that was taken in place of the right one."""

import posixpath
import re
from dataclasses import dataclass

from harness.model.report import Finding
from harness.model.units import listing
from harness.targets.answers import Distribution, ImportResult
from harness.targets.protocol import Session
from harness.targets.queries import Query


@dataclass(frozen=True)
class Strays(Query[tuple[str, ...]]):
    operation, returns = "python.packages.strays", tuple[str, ...]
    site: str
    module: str


def shadowing(result: ImportResult) -> tuple[str, str, str] | None:
    """The module's name, the file early on the path, and the file that it hides."""
    said = "\n".join([*result.errors, result.traceback])
    for name, (own, hidden) in sorted(result.shadows.items()):
        if name != result.name and (own in said or re.search(rf"'{re.escape(name)}['.]", said)):
            return name, own, hidden
    return None


def blamed(finding: Finding, result: ImportResult, owner: Distribution | None, session: Session) -> Finding:
    """The finding as it is, if no such file is behind it."""
    if shadow := shadowing(result):
        name, own, hidden = shadow
        what = "installed" if "-packages/" in hidden else "standard"
        summary = f"{own} shadows the {what} module {name}, so {finding.summary}"
        fix = f"rename {own}, or move it into a package: Python looks in WORKDIR and PYTHONPATH first"
        return finding.model_copy(update={"code": "imports.shadowed", "subject": own, "summary": summary, "fix": fix})
    if owner is None or result.missing_libraries:
        return finding
    own_names = {posixpath.basename(path) for path in owner.native}
    foreign = [p for p in result.libraries if posixpath.basename(p) in own_names and p not in owner.native]
    if not foreign:
        return finding
    strays = [f"{owner.site}/{path}" for path in session.ask(Strays(owner.site, result.name))]
    summary = f"{result.name} loads {foreign[0]} in place of the file of {owner}, so {finding.summary}"
    fix = f"remove the other install at {posixpath.dirname(foreign[0])}"
    fix += f", and {listing(strays, 3)}, which no package owns" if strays else ""
    return finding.model_copy(
        update={"code": "imports.shadowed", "subject": foreign[0], "summary": summary, "fix": fix}
    )
