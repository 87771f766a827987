"""Reads the pod settings of a command: a file, and the options that overrule it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from harness.model.errors import InputError
from harness.model.kubernetes import PodSettings
from harness.scenario.validation import Mistakes
from harness.scenario.versioned import read_document


def pod_settings(file: Path | None, namespace: str | None = None, node_selector: Sequence[str] = ()) -> PodSettings:
    settings = _load(file) if file else PodSettings.model_construct()
    if namespace is not None:
        settings = settings.overlaid(_option("--namespace", namespace=namespace))
    for pair in (pair for text in node_selector for pair in text.split(",")):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--node-selector takes LABEL=VALUE, and '{pair[:80]}' has no =")
        settings = settings.overlaid(_option("--node-selector", node_selector={key: value}))
    return settings


def _load(file: Path) -> PodSettings:
    document = read_document(file)
    mistakes = Mistakes(document, file.absolute().parent)
    settings = mistakes.validate(PodSettings, {} if document.data is None else document.data, ())
    mistakes.raise_if_any()
    if settings is None:
        raise InputError(f"{file}: not valid pod settings")
    return settings


def _option(option: str, **values: object) -> PodSettings:
    try:
        return PodSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
