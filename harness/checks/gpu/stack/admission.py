"""Holds the image's NVIDIA_REQUIRE_* against the runner. The toolkit's hook does that, but CDI does not."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from harness.checks.base import Context
from harness.checks.gpu.arch.runner import architectures
from harness.checks.gpu.stack import requirement, versions
from harness.checks.gpu.stack.requirement import Machine, Requirement
from harness.model.errors import ImageFault
from harness.model.report import Runner
from harness.model.units import listing, shortened
from harness.targets.protocol import Backend, Purpose


def admit(context: Context, runner: Runner, backend: Backend) -> list[str]:
    """Raises where the hook would surely refuse the image, and returns a note for what cannot be told."""
    stated = requirement.stated(context.session.identity.env)
    parsed = {name: requirement.parse(text) for name, text in stated.items()}
    asks_for_arch = any(term.key == "arch" for options in parsed.values() for option in options for term in option)
    machines = list(_machines(runner, _ask_the_driver(context, backend) if asks_for_arch else ()))
    notes = []
    for name, options in parsed.items():
        for machine in machines:
            if not (possible := requirement.still_open(options, machine)):
                raise _refusal(name, stated[name], options, runner, machine)
            if all(possible):
                conditions = listing(dict.fromkeys(",".join(map(str, terms)) for terms in possible), 3)
                notes.append(f"could not tell whether this runner meets {name}, which needs one of: {conditions}")
    return list(dict.fromkeys(notes))


def _ask_the_driver(context: Context, backend: Backend) -> list[str]:
    with closing(backend.open(Purpose.WORK)) as session:
        return list(architectures(replace(context, session=session), ()))


def _machines(runner: Runner, seen: Iterable[str]) -> Iterator[Machine]:
    """Every GPU must meet the requirement. Where they differ, it is not known which has which architecture."""
    driver = versions.parse(runner.driver or "")
    names = list(dict.fromkeys(gpu.name for gpu in runner.gpus)) or [""]
    numbers = dict.fromkeys(int(each.removeprefix("sm_").rstrip("af")) for each in seen)
    if len(names) > 1 or not numbers:
        yield from (Machine(driver, name) for name in names)
    yield from (Machine(driver, "" if names[1:] else names[0], divmod(number, 10)) for number in numbers)


def _refusal(name: str, text: str, options: Requirement, runner: Runner, machine: Machine) -> ImageFault:
    gpu = (machine.name or "this runner's GPU") + (f" with driver {runner.driver}" if runner.driver else "")
    summary = f"the image's {name} asks for {','.join(map(str, options[0]))[:100]}, which {gpu} does not meet"
    fix = "build on an older CUDA base image, or update the fleet's driver"
    if invalid := requirement.first_invalid(options):
        summary = f"the image's {name} has a term that NVIDIA's container toolkit refuses: {invalid}"
        fix = "write terms like cuda>=12.4 or brand=tesla, with a comma for and, and a space for or"
    return ImageFault(
        summary,
        "requirements that the fleet meets: CDI starts the image, but nodes with the toolkit's hook refuse it",
        f"{fix}; if every node uses CDI, set NVIDIA_DISABLE_REQUIRE=1 in `container.env`",
        shortened(text, 200),
        code="boot.nvidia-variables",
        subject=name,
    )
