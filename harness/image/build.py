"""Builds an image: with BuildKit where a docker client has it, else with the engine's classic builder."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import docker.errors

from harness.image.buildkit import GET_BUILDKIT, Client, find_client, is_switched_off
from harness.image.engine import ENGINE_FAULTS, Engine, Stalled, reason, retrying
from harness.image.progress import Watch
from harness.model.errors import HarnessError, InputError, OutOfDisk, OutOfMemory, says_disk_is_full
from harness.model.image import Build
from harness.model.units import last_lines

_STEP = re.compile(r"Step \d+/\d+ : .*|#(?P<number>\d+) \[.*")
_FAILED_STEP = re.compile(r"#(\d+) ERROR")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class _Transcript:
    """Follows the builder's lines, so that a failure can be told by its step."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._steps: dict[str, str] = {}
        self._lines: deque[str] = deque(maxlen=400)
        self._current = ""
        self._failed: str | None = None

    def add(self, text: str) -> None:
        for line in filter(str.strip, _COLOUR.sub("", text).splitlines()):
            self._watch.log(line)
            self._lines.append(line)
            if step := _STEP.fullmatch(line):
                self._current = self._steps[step["number"] or ""] = re.sub(r"^#\d+ ", "", line)
                self._watch.show(self._current)
            elif failed := _FAILED_STEP.match(line):
                self._failed = self._failed or failed[1]

    @property
    def step(self) -> str:
        return self._steps.get(self._failed or "", self._current)[:300]

    @property
    def tail(self) -> str:
        own = [line.partition(" ")[2] for line in self._lines if line.startswith(f"#{self._failed} ")]
        return last_lines("\n".join(own or self._lines), 20)

    def failure(self) -> HarnessError:
        if says_disk_is_full(self.tail):
            return OutOfDisk(f"the build, at {self.step}", self.tail)
        if re.search(r"(code|status):? 137\b|cannot allocate memory", self.tail):
            return OutOfMemory(f"the build, at {self.step}, was killed or", self.tail)
        fix = GET_BUILDKIT if "requires BuildKit" in self.tail else "fix that step; logs/ has the whole output"
        return HarnessError("the build failed" + (f" at {self.step}" if self.step else ""), fix, self.tail)


def build(engine: Engine, spec: Build, tag: str, watch: Watch) -> str:
    """Returns the ID that the builder reported: by the time anyone asks, the tag may name another image."""
    if not spec.context.is_dir():
        raise InputError(f"the build context {spec.context} is not a folder", "fix `build.context`")
    if not spec.dockerfile_path.is_file():
        fix = "`build.dockerfile` is relative to `build.context`"
        raise InputError(f"there is no Dockerfile at {spec.dockerfile_path}", fix)
    is_classic = spec.builder == "classic" or (spec.builder == "auto" and engine.is_podman)  # it has no BuildKit
    client = None if is_classic else _buildkit_client(spec)
    transcript = _Transcript(watch)
    try:
        if client:
            watch.log(f"building with BuildKit, through {client.path}")
            return _with_buildkit(engine, client, spec, tag, watch, transcript)
        watch.log("building with the classic builder")
        return _with_classic(engine, spec, tag, watch, transcript)
    except Stalled as stall:
        raise Stalled(f"{stall.message}, at {transcript.step or 'its start'}", stall.fix, transcript.tail) from None


def _buildkit_client(spec: Build) -> Client | None:
    if spec.builder == "auto" and is_switched_off():
        return None
    client = find_client(needs_buildx=spec.builder not in ("auto", "buildkit") or bool(spec.cache_to))
    if client is None and spec.builder != "auto":
        raise HarnessError(f"`builder: {spec.builder}` needs a docker client that has it", GET_BUILDKIT)
    return client


def _buildkit_options(client: Client, spec: Build) -> Iterator[str]:
    yield from ("buildx", "build", "--load") if client.has_buildx else ("build",)
    yield from ("--progress=plain", f"--file={spec.dockerfile_path}")
    if spec.builder not in ("auto", "buildkit"):
        yield f"--builder={spec.builder}"
    yield from (f"--{key}={value}" for key, value in (("target", spec.target), ("network", spec.network)) if value)
    yield from (f"--build-arg={name}={value}" for name, value in spec.args.items())
    yield from (f"--cache-from={source}" for source in spec.cache_from)
    yield from (f"--cache-to={destination}" for destination in spec.cache_to)
    for secret in spec.secrets:
        yield f"--secret=id={secret.id}," + (f"env={secret.env}" if secret.env else f"src={secret.src}")


def _with_buildkit(engine: Engine, client: Client, spec: Build, tag: str, watch: Watch, transcript: _Transcript) -> str:
    # buildx writes the config's digest to --iidfile unless it made an index, and the containerd store has no such ID.
    by_metadata = client.has_buildx and engine.has_containerd_store
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        id_file = Path(folder, "id")
        process = subprocess.Popen(
            [
                client.path,
                *_buildkit_options(client, spec),
                f"--tag={tag}",
                f"{'--metadata-file' if by_metadata else '--iidfile'}={id_file}",
                spec.context,
            ],
            env={**os.environ, "DOCKER_BUILDKIT": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            if output := process.stdout:
                for line in watch.items("build", lambda: iter(lambda: output.readline(1 << 16), b"")):
                    transcript.add(line.decode(errors="replace"))
            succeeded = process.wait() == 0
        finally:
            if process.poll() is None:  # the engine cancels a build whose client has gone
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if not succeeded or not id_file.exists():
            raise transcript.failure()
        said = id_file.read_text().strip()
        return str(json.loads(said)["containerimage.digest"]) if by_metadata else said


def _with_classic(engine: Engine, spec: Build, tag: str, watch: Watch, transcript: _Transcript) -> str:
    if unsupported := [key for key in ("secrets", "cache_to") if getattr(spec, key)]:
        raise HarnessError(f"the classic builder has no `{unsupported[0]}`", GET_BUILDKIT)

    def start() -> Iterator[dict[str, object]]:
        events: Iterator[dict[str, object]] = engine.api.build(
            path=str(spec.context),
            dockerfile=str(spec.dockerfile_path),
            tag=tag,
            buildargs=dict(spec.args),
            target=spec.target,
            network_mode=spec.network,
            cache_from=list(spec.cache_from) or None,
            rm=True,
            forcerm=True,
            decode=True,
        )
        return events

    image_id = None
    try:
        for event in watch.items("build", lambda: retrying(start)):
            if "error" in event:
                raise docker.errors.DockerException(event["error"])
            transcript.add(str(event.get("stream", "")))
            if isinstance(aux := event.get("aux"), dict):
                image_id = aux.get("ID", image_id)
    except ENGINE_FAULTS as error:
        transcript.add(reason(error))
        image_id = None
    if not image_id:
        raise transcript.failure()
    return str(image_id)
