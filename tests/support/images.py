"""Real images, each a few Dockerfile lines on top of a working one."""

import hashlib
import io
import os
import subprocess
import tarfile
import tempfile
from functools import cached_property
from pathlib import Path
from textwrap import dedent

import docker
import pytest

from harness.image.build import build
from harness.image.engine import Engine
from harness.image.progress import Watch
from harness.model.errors import HarnessError
from harness.model.image import Build
from tests.support.packages import index_files
from tests.support.sharing import ROOT, alone
from tests.support.uvs import OLD, uv_binary
from tests.support.wheels import as_bytes, wheel

PROJECT = "/opt/app"
CACHE = "/opt/uv-cache"
PYPROJECT = """\
[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["plain", "fastmath"]

[project.optional-dependencies]
cuda = ["cuda-kernels"]
rocm = ["rocm-kernels"]

[dependency-groups]
dev = ["linter"]

[tool.uv]
conflicts = [[{ extra = "cuda" }, { extra = "rocm" }]]
"""
WARM = "uv sync --frozen --no-install-project --no-dev"
COPY_METADATA = f"COPY --from=builder --chown=sky:sky {PROJECT}/pyproject.toml {PROJECT}/uv.lock {PROJECT}/"
COPY_CACHE = f"COPY --from=builder --chown=sky:sky {CACHE} {CACHE}"

# Serves the index on the build container's own loopback, for the length of one command.
_WITH_INDEX = """#!/usr/bin/python3
import functools, http.server, os, subprocess, sys, threading
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="/index")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8765), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
env = {**os.environ, "UV_DEFAULT_INDEX": "http://127.0.0.1:8765", "PIP_INDEX_URL": "http://127.0.0.1:8765"}
sys.exit(subprocess.run(["sh", "-ec", " ".join(sys.argv[1:])], env=env).returncode)
"""

# Some storage drivers compare every file of the image at each Dockerfile line, so tests keep a quarter of them.
_SLIM_BASE = r"""
FROM harness-base:bookworm AS whole
LABEL {label}
RUN cd /usr/lib && rm -rf /usr/share/* /usr/include /var/lib/* /var/cache/* /etc/ssl /etc/apt /etc/pam.d apt dpkg \
    terminfo /lib/terminfo locale python3/dist-packages/* *-linux-gnu/perl* *-linux-gnu/gconv *-linux-gnu/security \
    git-core/mergetools && cd python3.11 && rm -rf lib2to3 distutils unittest pydoc_data test xml* asyncio wsgiref \
    multiprocessing curses dbm && find encodings -type f | grep -vE 'utf_|latin_1|ascii|alias|init|idna|cp437' | xargs rm
FROM scratch
COPY --from=whole / /
LABEL {label}
"""


def connect():
    try:
        return docker.from_env(timeout=600)
    except docker.errors.DockerException:
        return None


def remove_images(client, session):
    tags = {tag for image in client.api.images() for tag in image["RepoTags"] or ()}
    for tag in tags:
        if f"/t{session}-" in tag:
            client.api.remove_image(tag, noprune=True)
    client.images.prune({"label": f"harness.test={session}", "dangling": False})


def project_with(*dependencies, more=""):
    names = ", ".join(f'"{name}"' for name in dependencies)
    return f'[project]\nname = "app"\nversion = "1.0"\nrequires-python = ">=3.11"\ndependencies = [{names}]\n{more}'


class Images:
    def __init__(self, client, session, shared_folder):
        self.client = client
        self.label = f"harness.test={session}"
        self._session = session
        self._shared = shared_folder

    def name(self, word, registry="harness-test"):
        """A name that is removed when the tests end."""
        return f"{registry}/t{self._session}-{word}"

    def build(self, dockerfile, files=None):
        dockerfile = dedent(dockerfile)
        digest = hashlib.sha256(repr((dockerfile, files)).encode()).hexdigest()[:12]
        return self._once(digest, lambda: (dockerfile, files or {}))

    def _once(self, word, recipe):
        name = self.name(word)
        with alone(self._shared, word):
            if not self.client.images.list(name=name):
                dockerfile, files = recipe()
                self._build(name, {"Dockerfile": dockerfile, **files})
        return name

    def _build(self, name, files):
        lines = []
        with tempfile.TemporaryDirectory() as context:
            for path, content in files.items():
                data, file = as_bytes(content), Path(context, path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
                file.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)
            try:
                build(Engine(), Build(context=context, network="none"), name, Watch(600, lines.append, len))
            except HarnessError:
                pytest.fail("\n".join(lines), pytrace=False)

    def derive(self, lines, files=None, parent=None):
        """The lines run as root, and the image then ends as sky unless they say otherwise."""
        lines = dedent(lines)
        if "RUN" in lines:
            lines = f"USER root\n{lines}" + ("" if "\nUSER " in f"\n{lines}" else "\nUSER sky")
        return self.build(f"FROM {parent or self.working}\n{lines}", files)

    @cached_property
    def base(self):
        made = subprocess.run([ROOT / "images/base/ensure"], capture_output=True, text=True)
        if made.returncode and os.geteuid():
            pytest.skip(f"the base image can be neither pulled nor bootstrapped without root: {made.stderr[-300:]}")
        assert made.returncode == 0, made.stderr
        return self.build(_SLIM_BASE.format(label=self.label))

    @cached_property
    def runtime(self):
        """Python, uv and the user sky."""
        dockerfile = f"""
            FROM {self.base}
            COPY uv /usr/local/bin/uv
            RUN useradd --create-home --uid 1000 sky
            ENV UV_CACHE_DIR={CACHE} UV_PYTHON_DOWNLOADS=never
        """
        return self._once("runtime", lambda: (dedent(dockerfile), {"uv": uv_binary(self._shared).read_bytes()}))

    @cached_property
    def tools(self):
        """The runtime, with the test packages and `with-index COMMAND`."""
        dockerfile = f"FROM {self.runtime}\nCOPY root /\nWORKDIR {PROJECT}"

        def recipe():
            index = {f"root/index/{path}": content for path, content in index_files().items()}
            return dockerfile, {**index, "root/usr/local/bin/with-index": _WITH_INDEX}

        return self._once("tools", recipe)

    def warmed(self, pyproject=PYPROJECT, warm=f"{WARM} --extra cuda", final=None, files=None, builder=""):
        """The reference pattern in small: the builder locks and warms, and the final stage takes from it."""
        final = f"{COPY_CACHE}\n{COPY_METADATA}" if final is None else dedent(final)
        stages = (
            f"FROM {self.tools} AS builder\nCOPY project {PROJECT}\n{dedent(builder)}\n"
            f"RUN with-index 'uv lock && {warm}'\nFROM {self.runtime}\n{final}\nUSER sky"
        )
        project = {"pyproject.toml": pyproject, "src/train.py": "print('training')", **(files or {})}
        return self.build(stages, {f"project/{path}": content for path, content in project.items()})

    @cached_property
    def working(self):
        return self.warmed()

    @cached_property
    def bulky(self):
        """12 MB of wheels, warmed by `uv` and by `old-uv`, with a twin of the cache in /data for a volume to take."""
        dockerfile = f"""
            FROM {self.tools}
            COPY root /
            RUN with-index 'old-uv lock && {WARM} && rm -r .venv && old-{WARM} && rm -r .venv' \\
             && mkdir /data && cp -a {CACHE} /data/cache && chown -R sky:sky {CACHE} /data
            USER sky
        """

        def recipe():
            name, content = wheel("bulky", {f"bulky/part{n}.bin": bytes([n]) * 2_000_000 for n in range(6)})
            return dedent(dockerfile), {
                "root/usr/local/bin/old-uv": uv_binary(self._shared, OLD).read_bytes(),
                f"root/index/bulky/{name}": content,
                f"root{PROJECT}/pyproject.toml": project_with("bulky", "plain"),
            }

        return self._once("bulky", recipe)

    def read(self, image, path):
        container = self.client.containers.create(image, ["none"])
        try:
            with tarfile.open(fileobj=io.BytesIO(b"".join(container.get_archive(path)[0]))) as archive:
                return archive.extractfile(archive.next()).read()
        finally:
            container.remove()

    def leftovers(self, run_id):
        mine = {"label": f"harness.run={run_id}"}
        return self.client.api.containers(all=True, filters=mine) + (self.client.api.volumes(mine)["Volumes"] or [])
