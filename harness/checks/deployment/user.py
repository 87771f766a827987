"""`user`: the container's user has a name, a home and a place for temporary files."""

from collections.abc import Iterator
from typing import ClassVar

from harness.checks.base import Check, Context, Outcome, judged
from harness.checks.deployment import caches
from harness.checks.deployment.queries import Unwritable
from harness.checks.workload.config import same_account
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.spec import ImagePath, Many
from harness.targets.protocol import Purpose, Session
from harness.targets.queries import Account

NAME_VARIABLES = ("LOGNAME", "USER", "LNAME", "USERNAME")  # which getpass reads before it asks /etc/passwd
GIVE_A_NAME = "set ENV USER=app, which Python's getpass reads first"


class UserCheck(Check):
    purpose: ClassVar[Purpose] = Purpose.WORK

    kind: str = "user"
    non_root: bool = False
    writable: Many[ImagePath] = ()

    def run(self, context: Context) -> Outcome:
        identity = context.session.identity
        if self.non_root and context.session.runs_as_the_caller and not context.config:
            return Outcome(Status.SKIPPED, "`non_root` not checked: a .sif does not say what its USER is")
        home = identity.env.get("HOME") or "/"
        facts = {"uid": identity.uid, "name": identity.user, "home": home}
        findings = [*self._judge(context.session, home), *(_root(context) if self.non_root else ())]
        return judged(findings, f"{identity.name} can write {home}", facts=facts)

    def _judge(self, session: Session, home: str) -> Iterator[Finding]:
        identity, env = session.identity, session.identity.env
        # With the variable that sends a package there, or the fix for a folder that has none.
        folders = {
            env.get("TMPDIR") or "/tmp": ("the folder for temporary files", "chmod 1777 it, or mount a tmpfs there"),
            **{env[name]: (name, _OWN_IT) for name in ("XDG_CACHE_HOME", *caches.VARIABLES) if env.get(name)},
            home: ("HOME", "useradd --create-home, or set ENV HOME to a folder that this user can write"),
            **dict.fromkeys(self.writable, ("named in `writable`", _OWN_IT)),
        }
        for folder in session.ask(Unwritable(tuple(folders), timeout=self.limit)):
            what, fix = folders.get(folder, ("a folder", _OWN_IT))
            if what != "HF_HOME" or not env.get("HF_HUB_OFFLINE"):  # models that were baked in are only read
                yield Finding(
                    code="user.unwritable",
                    subject=folder,
                    summary=f"{folder}, {what}, is not writable by {identity.name}",
                    expected="a folder that the job can write: kernels, models and locks are cached there",
                    found="permission denied, or a read-only file system",
                    fix=fix,
                )
        if identity.user is None and not any(env.get(name) for name in NAME_VARIABLES):
            yield Finding(
                code="user.no-name",
                subject=str(identity.uid),
                summary=f"uid {identity.uid} has no entry in /etc/passwd",
                expected="a name for the uid, which torch.compile and others ask for",
                found="getpwuid(): uid not found",
                fix=f"RUN useradd --create-home --uid {identity.uid} app, or {GIVE_A_NAME}",
            )


def _root(context: Context) -> Iterator[Finding]:
    """A user that this run chose says nothing of the image's own."""
    session, config = context.session, context.config
    summary = "the container runs as root"
    if session.identity.uid != 0 or session.runs_as_the_caller:
        if not session.user_set_by:
            return
        if config is None:
            message = f"could not tell the image's own user, which {session.user_set_by} replaces"
            raise HarnessError(message, "let this machine read the image's config from its registry")
        if not same_account("root", config.user, lambda table, name: session.ask(Account(table, name))):
            return
        if session.identity.uid:
            summary = f"the image runs as root; only {session.user_set_by} makes it {session.identity.name} here"
    yield Finding(
        code="user.root",
        subject="root",
        summary=summary,
        expected="another uid than 0",
        found="uid 0",
        fix="end the final stage with USER and a number, which is what runAsNonRoot can verify",
    )


_OWN_IT = "give it to this user (install -d -o, COPY --chown), or mount a volume there"
