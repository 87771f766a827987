"""In the holder: boots what pytest's options ask for, and answers its requests until interrupted."""

import re
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from harness.checks.pytest import messages
from harness.checks.pytest.bridge import Bridge, refusal
from harness.model.errors import HarnessError, InputError, internal_error
from harness.model.secrets import Secrets
from harness.report.text import printable
from harness.run import booted, selection
from harness.run.options import Options
from harness.targets.docker.early_start import EarlyStart

_OPTION = re.compile(r"(?<![\w-])--(?=(image|scenario|target|gpus?|accelerator|set|sync)(?![\w-]))")


def lend(request: dict[str, Any], listener: socket.socket, folder: Path, early_start: EarlyStart | None) -> None:
    try:
        booted.hold(_options(request, folder), partial(_serve, listener, request["sync"]), early_start)
    except Exception as error:
        (secrets := Secrets()).add_typed(request["set"] or ())
        _refuse(listener, error if isinstance(error, HarnessError) else internal_error(error), secrets)


def _options(request: dict[str, Any], folder: Path) -> Options:
    assignments = [text.partition("=") for text in request["set"] or ()]
    if not all(name and equals for name, equals, _ in assignments):
        raise InputError("--set takes NAME=VALUE")
    return Options(
        image=request["image"],
        scenario=None if request["scenario"] is None else Path(request["scenario"]),
        gpu=request["gpu"] or "auto",
        accelerator=request["accelerator"],
        target=request["target"] or "docker",
        variables={name: value for name, _, value in assignments},
        out=folder / "out",
        gpus=selection.parse(request["gpus"] or "all"),
    )


def _serve(listener: socket.socket, sync: str | None, held: booted.Held) -> NoReturn:
    if sync:
        held.sync_named(sync)
    facts = {"subject": held.description, "notes": held.notes, "no_gpu_because": held.no_gpu_because}
    bridge = Bridge(
        listener, held.runtime, partial(held.synced, sync), held.config, facts, lambda text: _shown(held.mask(text))
    )
    while True:
        bridge.step()


def _refuse(listener: socket.socket, error: HarnessError, secrets: Secrets) -> NoReturn:
    """Every request gets the cause, since any process of the suite may be the first to ask."""
    answer = {**refusal(error, lambda text: _shown(secrets.mask(text))), "is_lost": True}
    while True:
        with listener.accept()[0] as connection, suppress(OSError):
            messages.receive(connection)
            messages.send(connection, answer)


def _shown(text: str) -> str:
    """The run words its advice for the options of `qualify`."""
    return printable(_OPTION.sub("--harness-", text))
