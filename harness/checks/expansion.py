"""`expand`: $NAME stands for the image's own variable, which is known only once there is an image."""

from collections import defaultdict
from string import Template

from harness.checks.base import Context
from harness.model.errors import HarnessError


def expanded(text: str, context: Context) -> str:
    """As in a Dockerfile, a variable that is not set is empty."""
    variables = context.config.env if context.config else context.session.identity.env
    return Template(text).safe_substitute(defaultdict(str, variables))


def expanded_whole(path: str, context: Context) -> str:
    """For a path that must not exist, where a missing part would name another place. HOME comes from the runtime."""
    variables = {**context.session.identity.env, **(context.config.env if context.config else {})}
    if variables.get("HOME") == "/" and context.session.identity.user is None:  # as for any uid with no account
        del variables["HOME"]
    if lacking := [name for name in Template(path).get_identifiers() if not variables.get(name)]:
        fix = "set the variable with ENV in the final stage, or write the path"
        raise HarnessError(f"could not tell where {path} is: the image does not set {lacking[0]}", fix)
    if not (whole := Template(path).safe_substitute(variables)).startswith("/"):
        raise HarnessError(f"could not tell where {path} is: {whole} is no absolute path", "write the path")
    return whole
