"""Reads from a pod's status why it has not started, or why it ended, in the cluster's own words."""

import re

from harness.cluster.connection import Object
from harness.cluster.fitness import is_transient_taint
from harness.model.errors import HarnessError, ImageFault, OutOfMemory
from harness.model.transient import is_transient_message
from harness.model.units import format_duration, shortened
from harness.probe.pod import keeper
from harness.targets.docker import nvidia

_NO_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
LOST = ("Unknown", "ContainerStatusUnknown")  # with an exit code of the runtime's own making
_NO_SUCH_ACCOUNT = re.compile(r"no (users|groups) found|unable to find (user|group)|(user|group) \S+ not found")
_NOT_A_PROGRAM = re.compile(r'exec: "[^"]*": |executable file .*not found|exec format error')
_BUSY = re.compile(
    r"Insufficient |Too many pods|were unschedulable"
    r"|cannot allocate all claims|timed out trying to allocate|resourceclaim.* not found|could not find ResourceClaim"
)
_NAMED_TAINT = re.compile(r"taint \{([^:}]+)")
UNNAMED_TAINT = "untolerated taint(s)"  # newer schedulers do not say which


class Disrupted(HarnessError):
    """The cluster took the pod away, or would not start it. Another pod would fare no better."""


class NotPulled(Disrupted):
    pass


class NotAProgram(Exception):
    """The container's command does not exist, or cannot run as its user."""


def container_status(pod: Object, name: str) -> Object:
    status = pod.get("status", {})
    known = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return next((one for one in known if one["name"] == name), {})


def state_of(pod: Object, name: str, state: str) -> Object | None:
    found: Object | None = container_status(pod, name).get("state", {}).get(state)
    return found


def _condition(pod: Object, kind: str, status: str) -> Object:
    conditions = pod.get("status", {}).get("conditions") or ()
    return next((one for one in conditions if (one["type"], one["status"]) == (kind, status)), {})


def unplaced(pod: Object) -> str | None:
    """The scheduler's last word on a pod that it could not place."""
    found = _condition(pod, "PodScheduled", "False")
    return _words(found).partition(" preemption: ")[0] if found else None


def may_be_placed_later(pod: Object) -> bool:
    found = _condition(pod, "PodScheduled", "False")
    said = found.get("message", "")
    is_busy = _BUSY.search(said) or any(map(is_transient_taint, _NAMED_TAINT.findall(said)))
    return found.get("reason") != "Unschedulable" or bool(is_busy)


def disruption(pod: Object) -> Disrupted | None:
    status, node = pod.get("status", {}), pod.get("spec", {}).get("nodeName")
    where = f"the pod on {node}" if node else "the pod"
    if status.get("reason") == "DeadlineExceeded":
        limit = format_duration(pod["spec"]["activeDeadlineSeconds"])
        return Disrupted(f"{where} reached its deadline of {limit}: {_words(status)}", "raise `deadline`")
    if status.get("reason") == "Evicted":
        fix = "raise the limit or the request that it names in `resources`, or free the node"
        return Disrupted(f"{where} was evicted: {_words(status)}", fix)
    if target := _condition(pod, "DisruptionTarget", "True"):
        fix = "run it again; a higher `priority_class` guards against preemption"
        return Disrupted(f"{where} was evicted: {_words(target)}", fix)
    if status.get("phase") == "Failed" and status.get("reason"):
        return Disrupted(f"the kubelet ended {where}: {_words(status)}", f"kubectl describe node {node}")
    if pod["metadata"].get("deletionTimestamp"):
        return Disrupted(f"{where} was deleted by someone else", "run it again")
    return None


def transient_error(pod: Object, name: str) -> str | None:
    """What the kubelet says of a start that failed for a transient reason, and that it will try again."""
    waiting = state_of(pod, name, "waiting") or {}
    is_trouble = waiting.get("reason") in (*_NO_PULL, *_NO_CONTAINER)
    return _words(waiting) if is_trouble and is_transient_message(waiting.get("message", "")) else None


def raise_if_it_cannot_start(pod: Object, name: str) -> None:
    node = pod["spec"].get("nodeName")
    waiting, ended = state_of(pod, name, "waiting") or {}, state_of(pod, name, "terminated")
    if waiting.get("reason") in _NO_PULL:
        fix = "check that the image was pushed, and that the node may pull it; `pull_secrets` names its credentials"
        raise NotPulled(f"{node} could not pull the image: {_words(waiting)}", fix)
    if waiting.get("reason") in _NO_CONTAINER or (ended and ended.get("reason") == "StartError"):
        _raise_known(said := _words(ended or waiting))
        fix = "set `security_context.run_as_user` to a number other than 0"
        raise Disrupted(f"{node} could not start the container: {said}", fix if "runAsNonRoot" in said else None)
    if ended and ended.get("reason") in LOST:
        raise Disrupted(
            f"{node} lost the container, as when it or its runtime restarts: {_words(ended)}", "run it again"
        )
    if ended and ended.get("exitCode") in (1, 2, 126, 127, 255, keeper.TOO_OLD) and not _is_out_of_memory(ended):
        raise NotAProgram(_words(ended))
    if ended:
        raise death(pod, name, "") or HarnessError("the container died as it started")
    # After an init container in which anything was OOM-killed, the kubelet starts no other, yet fails no pod.
    earlier = (one.get("state", {}).get("terminated", {}) for one in pod["status"].get("initContainerStatuses", ()))
    if pod["status"].get("phase") in ("Failed", "Succeeded") or any(map(_is_out_of_memory, earlier)):
        raise HarnessError(f"the pod on {node} ended before its container {name} started")


def death(pod: Object, name: str, detail: str) -> HarnessError | None:
    """None while the cluster takes the container to be running."""
    if disrupted := disruption(pod):
        return disrupted
    if not (ended := state_of(pod, name, "terminated")):
        return None
    if _is_out_of_memory(ended):
        return _out_of_memory(detail)
    if ended.get("exitCode") == keeper.ABANDONED:
        fix = "see whether a command killed it, or the connection to the cluster was cut"
        return HarnessError("the probe in the container ended", fix, detail)
    return HarnessError(f"the container died with status {ended.get('exitCode')}: {_words(ended)}", None, detail)


def was_abandoned(pod: Object, name: str) -> bool:
    """Whether the container ended only because its probe had."""
    ended = state_of(pod, name, "terminated") or {}
    return ended.get("exitCode") == keeper.ABANDONED and not _is_out_of_memory(ended) and not disruption(pod)


def _is_out_of_memory(ended: Object) -> bool:
    return ended.get("reason") == "OOMKilled"


def _out_of_memory(detail: str) -> HarnessError:
    error = OutOfMemory("the container", detail)
    fix = "raise `container.memory`, or `resources.limits.memory` in the pod settings"
    return HarnessError(f"{error.message}: OOMKilled", fix, detail)


def _raise_known(said: str) -> None:
    if "OOM-killed" in said:
        raise _out_of_memory(said)
    if _NO_SUCH_ACCOUNT.search(said):
        fix = "create it before the USER line (RUN useradd ...), or use a number"
        raise ImageFault(
            "the image cannot start as its user, who has no account",
            "an account in /etc/passwd",
            fix,
            said,
            code="boot.no-account",
            subject="USER",
        )
    nvidia.blame_the_image(said, None)
    if _NOT_A_PROGRAM.search(said):
        raise NotAProgram(said)


def _words(holder: Object) -> str:
    return shortened(": ".join(filter(None, (holder.get("reason"), holder.get("message", "").strip()))), 1500)
