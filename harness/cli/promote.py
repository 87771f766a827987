"""`harness promote`."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.errors import masked
from harness.model.errors import HarnessError, InputError
from harness.model.secrets import without_account


def promote(
    to: Annotated[str, typer.Option(metavar="REF", help="The tag to move, like registry.example.com/trainer:stable.")],
    more: Annotated[list[Path] | None, typer.Argument(metavar="FILE", hidden=True)] = None,
    report: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="Reports of `qualify`, signed or not, or their folders. Repeatable."),
    ] = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="Restores what the tag named before.")] = False,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What must have been proved. Default: scope gpu, within 24h."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Does it. Otherwise nothing is written.")] = False,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="REF", help="Where the image is now. It must still be the reports' image."),
    ] = None,
    current: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="Refuses unless the tag names this digest now.")
    ] = None,
    sign_key: Annotated[
        str | None,
        typer.Option(metavar="FILE|env://NAME", help="Also signs the reports for the promoted digest, for cosign."),
    ] = None,
    plain_http: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="Reaches this registry without TLS. Repeatable."),
    ] = None,
    retries: Annotated[
        int, typer.Option(metavar="N", min=0, max=100, help="Further tries of a request after a transient error.")
    ] = 6,
    as_json: Annotated[bool, typer.Option("--json", help="Prints the outcome as JSON.")] = False,
) -> None:
    """Point a tag at the digest that was qualified.

    Exits 0 if it is done, or could be; 1 if it is refused, with every reason; and 2 if the harness could not
    tell, or could not finish.
    """
    from harness.model.report import Problem
    from harness.registry.connection import Settings
    from harness.release import promotion, views
    from harness.release.outcome import Outcome
    from harness.release.policy import load_policy
    from harness.release.rollback import roll_back

    try:
        if more and not report:
            raise InputError(f"unexpected argument '{more[0]}'", "name reports with --report")
        if rollback and (report or source):
            raise InputError("--rollback takes neither --report nor --from", "drop one of them")
        if rollback and sign_key is not None:
            raise InputError("--rollback signs nothing, so it takes no --sign-key", "drop one of them")
        if not rollback and not report:
            raise InputError("promote needs evidence", "name reports with --report, or use --rollback")
        rules = load_policy(policy) if policy else None
        with closing(views.Status()) as status:
            settings = Settings([_host(host) for host in plain_http or ()], retries, status.note)
            if rollback:
                outcome = roll_back(to, rules, apply=apply, current=current, settings=settings)
            else:
                outcome = promotion.promote(
                    [*(report or ()), *(more or ())],
                    to,
                    rules,
                    apply=apply,
                    source=source,
                    current=current,
                    sign_key=sign_key,
                    settings=settings,
                    progress=status.progress,
                )
    except HarnessError as error:
        if as_json:
            problem = Problem(summary=masked(error.message), found=masked(error.detail) or None, fix=error.fix)
            _print(views.as_json(Outcome(result="error", rollback=rollback, to=without_account(to), error=problem)))
        raise
    _print(views.as_json(outcome) if as_json else views.as_text(outcome))
    raise typer.Exit(outcome.exit_code)


def _host(text: str) -> str:
    host = text.removeprefix("http://").rstrip("/")
    if not host or "/" in host or host.startswith("-"):
        raise InputError(f"--plain-http takes a host, and '{text}' is not one", "write it like registry.lab:5000")
    return host


def _print(words: str) -> None:
    try:
        sys.stdout.write(words)
        sys.stdout.flush()
    except OSError:  # the exit code must still say what happened to the tag
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
