"""Finds a context's address and credentials: in the user's kubeconfig, or in the pod that the harness runs in."""

# The client leaves its loaders without types.
# mypy: allow-untyped-calls

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config, kube_config

from harness.model.errors import HarnessError, InputError
from harness.model.units import listing, shortened

IN_CLUSTER = "in-cluster"
ACCOUNT_FOLDER_VARIABLE = "HARNESS_SERVICE_ACCOUNT_DIR"
_MALFORMED = (ConfigException, OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Credentials:
    configuration: Any  # the official client's, which refreshes tokens by itself
    namespace: str

    def headers(self) -> dict[str, str]:
        ways = self.configuration.auth_settings().values()
        # A token's file usually ends in a newline. The HTTP library would refuse that, and quote the token.
        headers = {way["key"]: way["value"].strip() for way in ways if way["value"]}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise HarnessError("the cluster's token has a line break or a character that no token has", "copy it again")
        return headers


def known_contexts() -> list[str]:
    names = list(_contexts(_merged()))
    return [*names, IN_CLUSTER] if _is_in_a_pod() and IN_CLUSTER not in names else names


def require_known(context: str) -> None:
    if context in (known := known_contexts()):
        return
    if context == IN_CLUSTER:
        fix = f"name a context of the kubeconfig: {listing(sorted(known), 40)}" if known else "set KUBECONFIG"
        raise InputError("`in-cluster` is for a harness that runs in a pod, and KUBERNETES_SERVICE_HOST is unset", fix)
    if not known:
        fix = f"set KUBECONFIG to a file that has it; in a pod, the context is `{IN_CLUSTER}`"
        raise InputError(f"no context named '{shortened(context, 80)}': there is none in {_paths()}", fix)
    message = f"no context named '{shortened(context, 80)}' in {_paths()}"
    raise InputError(f"{message}; the known ones are: {listing(sorted(known), 40)}")


def load(context: str) -> Credentials:
    """May run the user's credential plugin, which takes as long as it likes."""
    require_known(context)
    merged, configuration = _merged(), Configuration()
    try:
        if context not in _contexts(merged):
            return _in_cluster(configuration)
        loader = kube_config.KubeConfigLoader(
            merged.config, context, config_base_path=None, config_persister=merged.save_changes
        )
        _require_no_impersonation(context, merged, loader.current_context["context"].get("user"))
        with _logged() as complaints:
            loader.load_and_set(configuration)
        if complaints:  # the client only logs a failed plugin, and would go on as nobody
            raise ConfigException(complaints[0])
        if not hasattr(loader, "host"):
            raise ConfigException("its cluster has no `server`")
        return Credentials(configuration, loader.current_context["context"].get("namespace") or "default")
    except _MALFORMED as error:
        fix = f"log in again, and try: kubectl --context {context} version"
        raise HarnessError(f"the context '{context}' cannot be used: {_without_entries(error)}", fix) from None


def _require_no_impersonation(context: str, merged: Any, name: str | None) -> None:
    """The client drops these keys, and would act with the rights of the account behind them."""
    users = merged.config.safe_get("users") and merged.config["users"]
    entry = users.get_with_name(name, safe=True) if users and name else None
    if entry and any(key in (entry.safe_get("user") or ()) for key in ("as", "as-uid", "as-groups")):
        fix = "use a context with that account's own credentials: kubectl create token"
        raise HarnessError(f"the context '{context}' impersonates a user with `as`, which is not supported", fix)


def _without_entries(error: Exception) -> str:
    """The client names a place in the file by quoting the whole entry, with its token or key."""
    return shortened(re.sub(r"/\{.*", "", str(error), flags=re.DOTALL))


def _in_cluster(configuration: Any) -> Credentials:
    folder = Path(os.environ.get(ACCOUNT_FOLDER_VARIABLE) or Path(incluster_config.SERVICE_TOKEN_FILENAME).parent)
    try:
        loader = incluster_config.InClusterConfigLoader(str(folder / "token"), str(folder / "ca.crt"))
        loader.load_and_set(configuration)
        return Credentials(configuration, (folder / "namespace").read_text().strip())
    except (ConfigException, OSError) as error:
        fix = "give the harness's own pod a service account, with automountServiceAccountToken: true"
        raise HarnessError(f"there are no in-cluster credentials in {folder}: {error}", fix) from None


def _is_in_a_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def _paths() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


def _merged() -> Any:
    try:
        return kube_config.KubeConfigMerger(_paths())
    except yaml.YAMLError as error:  # its text quotes the line, which may hold a token
        mark = getattr(error, "problem_mark", None)
        place = f"{mark.name}:{mark.line + 1}" if mark else _paths()
        raise InputError(f"{place}: the kubeconfig is not valid YAML") from None
    except _MALFORMED as error:
        raise InputError(f"{_paths()}: not a usable kubeconfig: {_without_entries(error)}") from None


def _contexts(merged: Any) -> Iterator[str]:
    try:
        for entry in (merged.config.safe_get("contexts") if merged.config else None) or ():
            yield str(entry["name"])
    except _MALFORMED as error:
        raise InputError(f"{_paths()}: not a usable kubeconfig: {_without_entries(error)}") from None


@contextmanager
def _logged() -> Iterator[list[str]]:
    """What this thread logs as errors."""
    said: list[str] = []
    thread = threading.get_ident()

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                said.append(record.getMessage())

    logging.getLogger().addHandler(keeper := Keeper(logging.ERROR))
    try:
        yield said
    finally:
        logging.getLogger().removeHandler(keeper)
