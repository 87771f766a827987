"""`absent`: no distribution of that name, no module of it that another provides, and none without its metadata."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from harness.checks.python.installed import plain
from harness.model.report import Finding
from harness.targets.answers import Distribution, FoundSite
from harness.targets.protocol import Session
from harness.targets.queries import Entries


def findings(
    names: Sequence[str], installed: Sequence[Distribution], session: Session, sites: Sequence[str]
) -> Iterator[Finding]:
    for written in names:
        name = canonicalize_name(written)
        providers = [each for each in installed if plain(name) in map(plain, (*each.modules, *each.packages))]
        if found := next((each for each in installed if each.name == name), None):
            fix = f"leave it out; `uv pip tree --invert --package {name}` shows what asks for it"
            yield _unwanted(name, f"{found} is installed, and must not be", f"{found} in {found.site}", fix)
        elif providers:
            # To forbid onnxruntime beside onnxruntime-gpu is to choose between two builds.
            for other in [each for each in providers if not each.name.startswith(f"{name}-")][:1]:
                fix = f"leave {other.name} out; if only a distribution named {name} was meant, `accept` this"
                yield _unwanted(name, f"{other} provides the module {written}", f"{other} in {other.site}", fix)
        else:
            modules = dict.fromkeys(each.replace("-", "_") for each in (written, name))
            paths = [f"{site}/{module}{end}" for site in sites for module in modules for end in ("/__init__.py", ".py")]
            session.prefetch(map(Entries, paths))
            for path in [path for path in paths if session.ask(Entries(path))][:1]:
                yield _unwanted(name, f"the code of {name} is there, though its metadata is not", path, "leave it out")


def elsewhere(names: Sequence[str], sites: Sequence[FoundSite]) -> Iterator[Finding]:
    """A check that names no environment speaks of the whole image."""
    for name in map(canonicalize_name, names):
        for site in (site for site in sites if name in site.distributions):
            found = f"{name} {site.distributions[name]} in {site.path}"
            fix = "leave it out; or name the one environment that is meant, with `python` or `venv_from`"
            yield _unwanted(name, f"{found} is installed, and must not be", found, fix)


def _unwanted(name: str, summary: str, found: str, fix: str) -> Finding:
    return Finding(code="packages.unwanted", subject=name, summary=summary, expected=f"no {name}", found=found, fix=fix)
