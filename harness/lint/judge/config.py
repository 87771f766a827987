"""`config`, from the source. What the final stage does not set, its base may."""

from collections.abc import Iterator
from typing import Literal

from harness.checks.workload.config import ConfigCheck, is_negative
from harness.lint.files import Doubt
from harness.lint.finding import LineFinding, needs_build
from harness.lint.judge.subject import Subject
from harness.model.image import ImageConfig
from harness.probe.files.globs import is_glob
from harness.shell.expansion import UNKNOWN


def findings(check: ConfigCheck, subject: Subject) -> Iterator[LineFinding]:
    final = subject.built.final
    config = ImageConfig(final.user, final.workdir, final.env, final.labels, final.entrypoint, final.cmd, (), "")
    keys = [key for key in ("user", "workdir", "entrypoint", "cmd") if getattr(check, key) is not None]
    settings = [(key.upper(), {key: getattr(check, key)}, "".join(getattr(config, key))) for key in keys]
    settings += [("USER", {"not_user": check.not_user}, final.user)] if check.not_user else []
    negative = set[str]()
    for word, key in (("ENV", "env"), ("LABEL", "labels")):
        for name, value in getattr(check, key).items():
            settings.append((f"{word} {name}", {key: {name: value}}, getattr(config, key).get(name, "")))
            negative |= {f"{word} {name}"} if is_negative(value) else set()

    source: Literal["base"] | None = "base" if subject.built.is_finished else None
    adds = Doubt(0, "the base adds its own", source)

    def number_of(table: str, name: str) -> int | None:
        found = final.accounts.id("user" if table == "user" else "group", name)
        return found.number if found else None

    for setting, wanted, actual in settings:
        line = final.set_at.get(setting)
        problems = list(ConfigCheck.model_construct(**wanted, exact=check.exact)._judge(config, number_of))
        is_negative_check = setting in negative or "not_user" in wanted
        if UNKNOWN in actual:
            if problems or is_negative_check:
                doubt = Doubt(0, "it uses a variable that the Dockerfile does not set", source)
                yield needs_build(f"the value of {setting}", doubt, line or final.line)
            continue
        if not problems and is_negative_check and final.base != "scratch" and (not line or is_glob(setting)):
            yield needs_build(f"whether {final.base} sets {setting}", adds, final.line)
        for problem in problems:
            if line or final.base == "scratch":
                yield LineFinding.of(line or final.line, problem)
            else:
                doubt = Doubt(0, f"the final stage has no {setting}", source)
                yield needs_build(f"whether {final.base} sets {setting}", doubt, final.line, problem.fix)
    if check.ports or check.not_ports or check.volumes or check.not_volumes:
        yield needs_build("the ports and volumes", adds, final.line)
    if check.platform:
        yield needs_build("the platform", Doubt(0, "it is the builder's choice"), final.line)
