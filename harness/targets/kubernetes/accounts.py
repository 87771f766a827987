"""The scenario's user as the numbers that a pod's security context takes."""

from harness.model.container import Container
from harness.model.errors import ImageFault
from harness.model.image import ImageConfig
from harness.model.kubernetes import PodSettings
from harness.targets.kubernetes.probes import Probe
from harness.targets.queries import Account

Numbers = tuple[int | None, int | None]


def numbers(container: Container, settings: PodSettings) -> Numbers | None:
    """None where a name must be looked up in the image. The cluster's own user outranks the scenario's."""
    context = settings.security_context
    if context.run_as_user is not None or not container.user:
        return context.run_as_user, context.run_as_group
    user, _, group = container.user.partition(":")
    if not user.isdecimal() or (group and not group.isdecimal()):
        return None
    return int(user), int(group) if group else None


def replaced(container: Container, config: ImageConfig | None, probe: Probe) -> str | None:
    """The user that was meant to run, if the pod has another: by its settings, or by a policy such as OpenShift's."""
    meant = container.user or ((config.user or "root") if config else "")
    name, identity = meant.partition(":")[0], probe.identity
    if not name or name in (str(identity.uid), identity.user):
        return None
    uid = 0 if name == "root" else int(name) if name.isdecimal() else probe.ask(Account("user", name))
    return None if uid == identity.uid else name


def looked_up(container: Container, probe: Probe) -> Numbers:
    def number(table: str, name: str) -> int:
        if (found := int(name) if name.isdecimal() else probe.ask(Account(table, name))) is None:
            message = f"the image cannot start as '{container.user}': unable to find {table} {name}"
            fix = "create it before the USER line (RUN useradd ...), or use a number"
            raise ImageFault(message, "an account in /etc/passwd", fix, code="boot.no-account", subject="USER")
        return found

    user, _, group = (container.user or "").partition(":")
    return number("user", user), number("group", group) if group else None
