"""What an image must have proved before it may ship."""

import re
from pathlib import Path
from typing import Annotated, Final, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from harness.model.errors import InputError
from harness.model.spec import Duration, HostPath, Many, Spec, Text
from harness.registry.platform import parse_platform
from harness.release.targets import required_target
from harness.scenario.validation import Mistakes
from harness.scenario.versioned import read_document, top_level

VERSION: Final = "1"
DISCOVERED: Final = "discovered"
Scope = Literal["gpu", "cpu-only"]


def _hash(text: str) -> str:
    digits = text.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError(f"'{text}' is not a scenario's hash; copy the 64 hex digits of `scenario.sha256` in a report")
    return digits


def _tag_pattern(text: str) -> str:
    if text.lower() in ("true", "false", "yes", "no"):
        raise ValueError(f"'{text}' would be read as a tag's name; write a glob, like v*, or '*' for every tag")
    if not re.fullmatch(r"[\w.*?!\[\]-]+", text, re.ASCII) or ".*" in text[:2]:
        raise ValueError(f"'{text}' can match no tag; write a tag or a glob, like v* (no repository, no regex)")
    return text


PlatformName = Annotated[str, AfterValidator(parse_platform)]
TargetName = Annotated[str, AfterValidator(required_target)]


def _by_name(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, dict) else value


class RequiredScenario(Spec):
    name: Text = Field(description="The scenario's `name`.")
    sha256: Many[Annotated[str, AfterValidator(_hash)]] = Field(
        (), min_length=1, description="Its hash, as in a report's `scenario.sha256`; any one of several."
    )
    scope: Scope | None = Field(None, description="Replaces the policy's `scope` for this scenario.")
    checks: Many[Text] = Field((), description="Checks that must have passed in this scenario.")
    gpus: Many[Text] = Field((), description="GPU models on each of which this scenario must have qualified.")
    targets: Many[TargetName] = Field((), description="Targets on each of which this scenario must have qualified.")
    keys: Many[HostPath] = Field((), min_length=1, description="Replaces the policy's `keys` for this scenario.")
    platforms: Many[PlatformName] = Field((), min_length=1, description="Needed on these platforms only.")


class Policy(Spec):
    version: Literal["1"]
    scenarios: Annotated[Many[Annotated[RequiredScenario, BeforeValidator(_by_name)]], BeforeValidator(_listed)] = (
        Field((), description="Each needs a qualified report for this digest. Default: those of the reports given.")
    )
    scope: Scope = Field("gpu", description="`gpu` needs a kernel to have run; `cpu-only` must be asked for.")
    max_age: Duration = Field(24 * 3600, description="How long ago a report's run may have started. Default: 24h.")
    checks: Many[Text] = Field((), description="Ids of checks that must have passed.")
    gpus: Many[Text] = Field((), description="GPU models, like H100, on each of which the image must have qualified.")
    targets: Many[TargetName] = Field(
        (), description="Targets, like slurm:gpu or k8s, on each of which each platform must have qualified."
    )
    # An empty list would turn signatures off while seeming to ask for them.
    keys: Many[HostPath] = Field((), min_length=1, description="Public keys in PEM; one must have signed each report.")
    platforms: Many[PlatformName] = Field(
        (), min_length=1, description="The platforms that need reports. Default: all that the image can run on."
    )
    immutable: Many[Annotated[str, AfterValidator(_tag_pattern)]] = Field(
        (), description="Globs of tags that never move once they exist."
    )
    allow_discovery: bool = Field(False, description="Takes reports whose checks were discovered, in whole or part.")
    allow_accepted: bool = Field(True, description="Takes reports with findings that their scenario accepted.")

    def scenario(self, name: str) -> RequiredScenario | None:
        return next((scenario for scenario in self.scenarios if scenario.name == name), None)

    def scope_for(self, name: str) -> Scope:
        return ((own := self.scenario(name)) and own.scope) or self.scope

    def keys_for(self, name: str) -> tuple[Path, ...]:
        return ((own := self.scenario(name)) and own.keys) or self.keys


def default_policy() -> Policy:
    return Policy.model_validate({"version": VERSION})


def load_policy(path: Path) -> Policy:
    document = read_document(path)
    mistakes = Mistakes(document, path.absolute().parent)
    policy = mistakes.validate(Policy, top_level(document, "policy", VERSION, "scenarios"), ())
    if policy:
        _cross_check(policy, mistakes)
    mistakes.raise_if_any()
    if policy is None:
        raise InputError(f"{path}: not a valid policy")
    return policy


def _cross_check(policy: Policy, mistakes: Mistakes) -> None:
    seen: set[str] = set()
    for index, scenario in enumerate(policy.scenarios):
        if scenario.name in seen:
            mistakes.add(("scenarios", index), f"duplicate scenario '{scenario.name}'")
        seen.add(scenario.name)
        if scenario.name == DISCOVERED and scenario.sha256:
            mistakes.add(("scenarios", index, "sha256"), "a discovered scenario has no hash; write one: harness init")
