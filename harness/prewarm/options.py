"""Turns the command line into pools, and Modal's settings."""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from harness.cluster.credentials import require_known
from harness.model.errors import InputError
from harness.model.kubernetes import GPU_RESOURCES, TARGET_PREFIX, PodSettings
from harness.prewarm.modal_cache import ModalCache
from harness.prewarm.run import Pool

_KEYS = {
    "--toleration": "tolerations",
    "--pull-secret": "pull_secrets",
    "--timeout": "start_timeout",
    "--queue-timeout": "queue_timeout",
}


def pools_of(
    contexts: Sequence[str], settings: PodSettings, given: Mapping[str, str | list[str] | None], accelerator: str | None
) -> list[Pool]:
    for option, value in given.items():
        if value is not None:
            settings = settings.overlaid(_parsed(option, value, settings))
    names = list(dict.fromkeys(context.removeprefix(TARGET_PREFIX) for context in contexts))
    for name in names:  # a slip of the pen should not warm half of what was meant
        require_known(name)
    resource = (settings.gpu_resource or GPU_RESOURCES[accelerator]) if accelerator else None
    return [Pool(name, settings, resource) for name in names]


def modal_of(is_wanted: bool, secret: str | None, timeout: str | None, lone_pull_secret: bool) -> ModalCache | None:
    """`lone_pull_secret` is a --pull-secret with no context to use it."""
    if not is_wanted:
        if secret is not None:
            raise InputError("--modal-secret has no use without --modal", "add --modal")
        return None
    if lone_pull_secret:
        raise InputError("--pull-secret is for Kubernetes, and no context is named", "for Modal, give --modal-secret")
    if secret is not None and not re.fullmatch(r"[\w.-]+", secret, re.ASCII):  # not quoted: it may be the password
        fix = "give the name that `modal secret list` shows, and not its content"
        raise InputError("--modal-secret: a secret's name has only letters, digits and . _ -", fix)
    settings = PodSettings() if timeout is None else _parsed("--timeout", timeout, PodSettings())
    return ModalCache(settings.start_timeout, secret)


def _parsed(option: str, value: str | list[str], before: PodSettings) -> PodSettings:
    """A list adds to the file's."""
    key = _KEYS[option]
    try:
        return PodSettings.model_validate({key: value if isinstance(value, str) else [*getattr(before, key), *value]})
    except ValidationError as error:
        raise InputError(f"{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
