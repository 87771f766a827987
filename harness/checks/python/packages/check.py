"""The keys of `packages`, and its verdict."""

import re
from collections.abc import Iterator
from typing import Annotated, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, model_validator

from harness.checks.base import Context, Outcome, failed, judged
from harness.checks.code import CodeCheck
from harness.checks.files import hidden
from harness.checks.python.imports.loading import Loader
from harness.checks.python.imports.verdict import damaged
from harness.checks.python.installed import INSTALLERS, Installation
from harness.checks.python.packages import absent, conflicts, files, own
from harness.checks.python.packages.trial import Trial
from harness.model.errors import did_you_mean
from harness.model.report import Finding, Status
from harness.model.spec import Many
from harness.model.units import count
from harness.targets.queries import Installed, Survey


def _name(text: str) -> str:
    """A pattern or a requirement under `absent` would match nothing, and pass."""
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", text):
        raise ValueError(f"'{text}' is not a distribution's name; write it as pip takes it, with no version or glob")
    return text


def _specifier(text: str) -> str:
    try:
        specifier_of(text)
    except InvalidSpecifier:
        raise ValueError(f"'{text}' is not a version specifier; write one like '>=2.4,<3', 2.4.1 or '*'") from None
    return text


def specifier_of(text: str) -> SpecifierSet:
    """A bare version means that one, and * any."""
    text = text.strip()
    return SpecifierSet("" if text == "*" else f"=={text}" if text[:1].isdigit() else text)


Name = Annotated[str, AfterValidator(_name)]


class PackagesCheck(CodeCheck):
    kind: str = "packages"
    versions: dict[Name, Annotated[str, AfterValidator(_specifier)]] = {}
    absent: Many[Name] = ()
    consistent: bool = True

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.consistent or self.versions or self.absent):
            raise ValueError("with `consistent: false`, a `packages` check needs `versions` or `absent`")
        return self

    def run(self, context: Context) -> Outcome:
        runtime = self.runtime(context)
        installation, python = Installation.of(runtime, self.limit), runtime.interpreter()
        facts = {"python": python, "installed": {found.name: found.version for found in installation.every}}
        if unreadable := [found for found in installation.chosen if found.unreadable]:
            return failed(damaged(unreadable, context.session.identity.name), facts=facts)
        is_empty = all(found.name in INSTALLERS for found in installation.every)
        unwanted = self._unwanted(installation, context)
        if is_empty and not self.versions and not unwanted:
            hint = "name the environment with `venv_from` or `python`"
            return Outcome(Status.SKIPPED, f"{python} has no package to check", facts=facts, hint=hint)
        findings = [*self._wrong_versions(installation), *unwanted]
        trial = Trial(installation, Loader(runtime, self.limit), context.has_gpu)
        if self.consistent:
            findings += [*files.lost(installation), *files.overwritten(trial), *conflicts.findings(trial)]
            findings += own.findings(trial, (*context.config.entrypoint, *context.config.cmd) if context.config else ())
        proved = {
            f"{count(len(self.versions), 'version')} as expected": self.versions,
            f"{len(self.absent)} absent": self.absent,
            "their requirements are met, and none overwrites another": self.consistent,
        }
        summary = "; ".join(
            [count(len(installation.every), "package"), *(words for words, done in proved.items() if done)]
        )
        return judged(findings, summary, facts=facts, log=trial.log, rerun=trial.rerun)

    def _wrong_versions(self, installation: Installation) -> Iterator[Finding]:
        for written, wanted in self.versions.items():
            name = canonicalize_name(written)
            found, expected = installation.by_name.get(name), f"{name}{specifier_of(wanted)}"
            if found is None:
                yield Finding(
                    code="packages.missing",
                    subject=name,
                    summary=f"{name} is not installed",
                    expected=expected,
                    found=f"no distribution of that name; {did_you_mean(name, list(installation.by_name)[:300])}"[:300],
                    fix="install it, or correct the name: it is the distribution's, like PyYAML, and not a module's",
                )
            elif not conflicts.fits(found.version, specifier_of(wanted)):
                yield Finding(
                    code="packages.version",
                    subject=name,
                    summary=f"{name} is {found.version}, expected {wanted}",
                    expected=expected,
                    found=str(found),
                    fix="pin it, and see that no later install step replaces it",
                )

    def _unwanted(self, installation: Installation, context: Context) -> list[Finding]:
        sites = installation.runtime.layout().sites
        found = list(absent.findings(self.absent, installation.every, context.session, sites))
        if self.absent and not self.venv_from and (session := context.unmounted()):
            beneath = session.ask(Installed(sites, timeout=self.limit))
            found += hidden.under_a_mount(absent.findings(self.absent, beneath, session, sites), found)
        if self.absent and not (self.python or self.venv_from) and context.session.is_container:
            survey = (context.unmounted() or context.session).ask(Survey(context.search_roots, timeout=self.limit))
            found += absent.elsewhere(self.absent, [site for site in survey.sites if site.path not in sites])
        return found
