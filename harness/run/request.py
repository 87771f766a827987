"""Settles what to qualify and against what, before anything is started."""

from harness.model.errors import InputError, did_you_mean
from harness.model.kubernetes import context_of
from harness.run.options import Options
from harness.run.selection import Selection
from harness.scenario.load import DEFAULT_SCENARIO, Loaded, load_scenario
from harness.scenario.schema import Scenario, valid_reference

_TARGETS = ("docker", "local", "k8s:CONTEXT")


def scenario_for(options: Options) -> Loaded | None:
    """None means that the run discovers what to check."""
    context = context_of(options.target)
    if not context and options.target not in _TARGETS:
        raise InputError(f"--target {options.target}: no such target; {did_you_mean(options.target, _TARGETS)}")
    _require_agreement(options)
    if options.image is not None:
        if options.target == "local":
            raise InputError("--target local checks this machine, not an image", "drop --image or --target")
        try:
            valid_reference(options.image)
        except ValueError as error:
            raise InputError(f"--image: {error}") from None
    has_default = not options.discover and (DEFAULT_SCENARIO.exists() or DEFAULT_SCENARIO.is_symlink())
    path = options.scenario or (DEFAULT_SCENARIO if has_default else None)
    loaded = load_scenario(path, options.variables) if path else None
    if loaded and not loaded.scenario.discover:
        require_known(options, loaded.scenario)
    if options.variables and not loaded:
        raise InputError("--set needs a scenario whose variables it sets", "add --scenario FILE")
    named_in_scenario = loaded and (loaded.scenario.image or loaded.scenario.build)
    if options.target != "local" and not options.image and not named_in_scenario:
        raise InputError("there is no image to qualify", "give --image, or a scenario with `image` or `build`")
    if context:
        _require_fit_for_a_cluster(options, loaded.scenario if loaded else None)
    elif options.pod.model_fields_set or options.plain_http:
        given = "pod settings are" if options.pod.model_fields_set else "--plain-http is"
        raise InputError(f"{given} for a cluster, and the target is {options.target}", "add --target k8s:CONTEXT")
    return loaded


def _require_agreement(options: Options) -> None:
    is_local = options.target == "local"
    clashes = {
        "--gpus picks GPUs, and --gpu off uses none": options.gpu == "off" and options.gpus != Selection(),
        "--passthrough is for an engine, and --target local has none": is_local and options.passthrough,
        "--sign-key vouches for an image, and --target local has none": is_local and options.sign,
    }
    for clash, happens in clashes.items():
        if happens:
            raise InputError(clash, "drop one of them")


def _require_fit_for_a_cluster(options: Options, scenario: Scenario | None) -> None:
    if options.gpus.names or options.passthrough:
        raise InputError("a cluster picks a pod's GPUs and passes them itself", "give only a count, as in --gpus 2")
    if scenario and scenario.build and not options.image and not (scenario.image and scenario.build.push):
        fix = "set `image` and `build.push: true` in the scenario, or give --image"
        raise InputError("a cluster pulls from a registry, and the scenario builds an image that it does not push", fix)


def require_known(options: Options, scenario: Scenario) -> None:
    ids = [check.id for check in scenario.checks] + [budget.id for budget in scenario.budgets]
    for name in options.only:
        if name not in ids:
            raise InputError(f"--only {name}: no check has that id; {did_you_mean(name, ids)}")
