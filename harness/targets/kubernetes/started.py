"""The image's own command in a pod of its own."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress

import urllib3

from harness.cluster.connection import ClusterError
from harness.model.errors import HarnessError
from harness.probe.output import Output as KeptOutput
from harness.targets.answers import Output, Ran
from harness.targets.channel import ChannelLost
from harness.targets.kubernetes import reasons
from harness.targets.kubernetes.pod_template import MAIN
from harness.targets.kubernetes.pods import Pods
from harness.targets.kubernetes.port_forward import PortForward
from harness.targets.kubernetes.stream import Stream
from harness.targets.started import Connection, OnOutput, Started

_CLOSED_PORT = 1
_REFUSAL_SECONDS = 30
_QUIET_LOG_SECONDS = 3600


class StartedPod(Started):
    def __init__(self, pods: Pods, pod: str, rerun: str, on_output: OnOutput) -> None:
        """Its container is running, or has ended."""
        self.rerun = rerun
        self._pods, self._pod, self._cluster = pods, pod, pods.cluster
        self._is_dismissed = False
        self._refusal_seconds: float | None = None
        log = None if self._start_error else self._open_log()  # here, so that a missing permission is told
        self._reader = threading.Thread(target=self._relay, args=(log, on_output), daemon=True)
        self._reader.start()

    @property
    def _start_error(self) -> str | None:
        ended = reasons.state_of(self._pods.latest(self._pod), MAIN, "terminated") or {}
        return ended.get("message", "it cannot be run") if ended.get("reason") == "StartError" else None

    def _open_log(self) -> urllib3.BaseHTTPResponse:
        path, query = f"{self._cluster.path('pods', self._pod)}/log", {"container": MAIN, "follow": "true"}
        return self._cluster.retrying(lambda: self._cluster.open("GET", path, query, seconds=_QUIET_LOG_SECONDS))

    def _relay(self, log: urllib3.BaseHTTPResponse | None, on_output: OnOutput) -> None:
        """Load balancers cut a quiet connection. A new one starts from the top."""
        handed = 0
        while log:
            place, has_ended = 0, self._pods.has_ended(self._pod, MAIN)
            with suppress(urllib3.exceptions.HTTPError, OSError), closing(log):
                for data in log.stream(1 << 16):
                    if new := data[max(0, handed - place) :]:
                        on_output(True, new)
                    handed = max(handed, place := place + len(data))
            log = None
            if not has_ended and not self._is_dismissed:
                time.sleep(0.5)
                with suppress(ClusterError):
                    log = self._open_log()

    def ending(self) -> Ran | None:
        pod = self._pods.latest(self._pod)
        if not self._is_dismissed and (error := reasons.disruption(pod) or self._pods.blind):
            raise error
        if not (ended := reasons.state_of(pod, MAIN, "terminated")):
            return None
        if not self._is_dismissed and ended.get("reason") in reasons.LOST:
            reasons.raise_if_it_cannot_start(pod, MAIN)
        self._reader.join(10)
        if self._start_error:
            return Ran(start_error=self._start_error)
        return Ran(status=ended.get("exitCode"), out_of_memory=ended.get("reason") == "OOMKilled")

    def connect(self, host: str, port: int) -> Connection:
        return PortForward(self._cluster, self._pod, port)

    def listens_on(self, port: int) -> bool:
        """The cluster tells only of a refusal. Silence for five times as long as one takes is a connection."""
        if self._refusal_seconds is None:
            began = time.monotonic()
            if self._is_accepted(_CLOSED_PORT, _REFUSAL_SECONDS):
                raise HarnessError("could not tell: the cluster does not report a closed port", "wait for `http`")
            self._refusal_seconds = time.monotonic() - began
        return self._is_accepted(port, max(2, 5 * self._refusal_seconds))

    def _is_accepted(self, port: int, seconds: float) -> bool:
        with closing(self.connect("localhost", port)) as connection:
            try:
                return bool(connection.receive(seconds))
            except TimeoutError:
                return True
            except ConnectionError:
                return False

    def run(self, argv: Sequence[str], timeout: float) -> Ran:
        deadline, kept = time.monotonic() + timeout, KeptOutput()
        try:
            stream = Stream(self._cluster, self._pod, MAIN, argv, lambda: self._pods.has_ended(self._pod, MAIN))
        except ChannelLost:
            raise HarnessError("the container ended before its HEALTHCHECK ran") from None
        with closing(stream):
            try:
                while data := stream.receive(deadline - time.monotonic()):
                    kept.add(data)
            except TimeoutError:
                return Ran(timed_out=True)
        kept.add(stream.stderr().encode())
        return Ran(status=stream.status, stdout=Output.model_construct(**kept.kept()))  # type: ignore[arg-type]

    def ask_to_stop(self, grace: float) -> None:
        """As a cluster stops any pod. The kubelet kills it a little after the check has stopped waiting."""
        self._is_dismissed = True
        self._pods.stop(self._pod, math.ceil(grace) + 2)

    def close(self) -> None:
        self._is_dismissed = True
        self._pods.remove(self._pod)
