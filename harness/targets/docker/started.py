"""The image's own command in a container that outlives it, so that it can be started again."""

import itertools
import tarfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import docker.errors

from harness.image.engine import ENGINE_FAULTS, explained
from harness.probe.output import Output as KeptOutput
from harness.targets.answers import Output, Ran
from harness.targets.docker.containers import Containers, NotAProgram
from harness.targets.docker.observer import Observer
from harness.targets.docker.settings import Settings
from harness.targets.docker.stream import Stream
from harness.targets.started import Command, Connection, OnOutput, PortTaken, Started

_MOST_READ = 1 << 20
_YEAR = 365 * 86400


class StartedContainer(Started):
    can_restart = True

    def __init__(
        self,
        containers: Containers,
        settings: Settings,
        command: Command,
        on_output: OnOutput,
        observer_in: Callable[[str], Observer],
    ) -> None:
        self.rerun = settings.command_line_as_shipped(command)
        self._containers, self._api = containers, containers.engine.api
        self._settings = settings
        self._observer_in = observer_in
        self._observer: Observer | None = None
        self._time: tuple[float, float] | None = None
        self._others_ports = frozenset[int]()
        network = settings.container.network
        if network == "host" or network.startswith("container:"):
            self._observer = observer_in(network)
            self._others_ports = self._observer.ports()
        argv = settings.image.config.command(command.entrypoint, command.args)
        self._name = containers.create(settings, argv)
        try:
            self._begin(on_output)
        except BaseException:
            containers.remove(self._name)
            raise

    def _begin(self, on_output: OnOutput) -> None:
        self._ended: Ran | None = None
        try:
            stream = self._containers.start_created(self._settings, self._name)
        except NotAProgram as error:
            self._ended = Ran(start_error=str(error))
            return
        self._reader = threading.Thread(target=_relay, args=(stream, on_output), daemon=True)
        self._reader.start()
        threading.Thread(target=self._measure, args=(self._reader,), daemon=True).start()

    def _measure(self, reader: threading.Thread) -> None:
        """In a thread, since an engine may take a second over each answer."""
        with suppress(*ENGINE_FAULTS, KeyError):
            while reader.is_alive():
                stats: Any = self._api.stats(self._name, stream=False, one_shot=True)
                if used := stats["cpu_stats"]["cpu_usage"]["total_usage"]:
                    self._time = time.monotonic(), used / 1e9
                reader.join(0.5)

    def processor_time(self) -> tuple[float, float] | None:
        return self._time

    def ending(self) -> Ran | None:
        if not self._ended:
            engine = self._containers.engine
            state = engine.call("inspect the container", lambda: self._api.inspect_container(self._name))["State"]
            if not state["Running"]:
                self._reader.join(10)
                self._ended = Ran(status=state["ExitCode"], out_of_memory=state["OOMKilled"] and state["ExitCode"] != 0)
        return self._ended

    def _watching(self) -> Observer:
        self._observer = self._observer or self._observer_in(f"container:{self._name}")
        return self._observer

    def ports(self) -> frozenset[int]:
        return self._watching().ports() - self._others_ports

    def listens_on(self, port: int) -> bool:
        self._require_own(port)
        return port in self.ports()

    def connect(self, host: str, port: int) -> Connection:
        self._require_own(port)
        (observer := self._watching()).connect(host, port)
        return observer

    def _require_own(self, port: int) -> None:
        if port in self._others_ports:
            raise PortTaken(port)

    def run(self, argv: Sequence[str], timeout: float) -> Ran:
        deadline, kept = time.monotonic() + timeout, KeptOutput()
        with explained("run a command in the container"):
            try:
                created = self._api.exec_create(self._name, list(argv))["Id"]
                stream = Stream(self._api.exec_start(created, socket=True))
            except docker.errors.APIError as error:
                if "executable file" not in (said := str(error.explanation)):
                    raise
                return Ran(start_error=said)
            with closing(stream), suppress(TimeoutError):
                while data := stream.next_frame(deadline)[1]:
                    kept.add(data)
            while (state := self._api.exec_inspect(created))["Running"] and time.monotonic() < deadline:
                time.sleep(0.02)
        output = Output.model_construct(**kept.kept())  # type: ignore[arg-type]
        return Ran(status=state["ExitCode"], timed_out=state["Running"], stdout=output)

    def read(self, path: str) -> bytes | None:
        api = self._api
        url = f"{api.base_url}/v{api.api_version}/containers/{self._name}/archive"
        with (
            suppress(*ENGINE_FAULTS, tarfile.TarError),
            api.get(
                url, params={"path": path}, headers={"Accept-Encoding": "identity"}, stream=True, timeout=api.timeout
            ) as response,
            tarfile.open(fileobj=response.raw, mode="r|") as archive,
        ):
            for entry in itertools.islice(archive, 1):
                if entry.isfile() and (file := archive.extractfile(entry)):
                    return file.read(_MOST_READ)
                inner = archive.next()
                return (inner.name if inner else entry.linkname).encode(errors="replace")
        return None

    def ask_to_stop(self, grace: float) -> None:
        self._signal(self._settings.image.config.stop_signal)

    def _signal(self, name: str) -> None:
        with explained("signal the container"):
            try:
                self._api.kill(self._name, name)
            except docker.errors.APIError:
                if not self.ending():
                    raise

    def restart(self, on_output: OnOutput) -> None:
        self._remove_observer()  # the container gets a new network
        if not self.ending():
            self._signal("SIGKILL")
            self._containers.engine.call("wait for the container", lambda: self._api.wait(self._name))
            self.ending()
        self._time = None
        self._begin(on_output)

    def _remove_observer(self) -> None:
        if observer := self._observer:
            self._observer = None
            observer.remove()

    def close(self) -> None:
        self._remove_observer()
        self._containers.remove(self._name)


def _relay(stream: Stream, on_output: OnOutput) -> None:
    with closing(stream), suppress(OSError):
        while (frame := stream.next_frame(time.monotonic() + _YEAR))[1]:
            on_output(*frame)
