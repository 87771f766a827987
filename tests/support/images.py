"""Real images, each a few Dockerfile lines on top of a working one.

HARNESS_TEST_KEEP_IMAGES=1 keeps them for the checkout's next such run; `python -m tests.support.images` removes those.
"""

import fcntl
import hashlib
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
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
from tests.support import downloads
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


def claim_kept_images():
    """The owner of this checkout's kept images, for as long as the process lives. None if another run has them."""
    owner = "kept" + hashlib.sha256(bytes(ROOT)).hexdigest()[:8]
    downloads.FOLDER.mkdir(parents=True, exist_ok=True)
    lock = os.open(downloads.FOLDER / f"{owner}.lock", os.O_CREAT | os.O_WRONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return owner


def remove_images(client, owner):
    tags = {tag for image in client.api.images() for tag in image["RepoTags"] or ()}
    for tag in tags:
        if f"/t{owner}-" in tag:
            client.api.remove_image(tag, noprune=True)
    client.images.prune({"label": f"harness.test={owner}", "dangling": False})


def remove_untagged_images(client, owner):
    client.images.prune({"label": f"harness.test={owner}", "dangling": True})


def pushed_digest(client, name, auth=None):
    said = str(list(client.api.push(name, stream=True, decode=True, auth_config=auth)))
    digest = re.search(r"digest: (sha256:\w+)", said)
    assert digest, said[-1000:]
    return digest[1]


def project_with(*dependencies, more=""):
    names = ", ".join(f'"{name}"' for name in dependencies)
    return f'[project]\nname = "app"\nversion = "1.0"\nrequires-python = ">=3.11"\ndependencies = [{names}]\n{more}'


class Images:
    """What `build` makes belongs to `owner`, which is the session unless images are kept. All else is the session's."""

    def __init__(self, client, session, owner, shared_folder):
        self.client = client
        self.label = f"harness.test={session}"
        self._session = session
        self._owner = owner
        self._shared = shared_folder

    def name(self, word, registry="harness-test"):
        """A name that is removed when the tests end."""
        return f"{registry}/t{self._session}-{word}"

    def build(self, dockerfile, files=None):
        """Named for its parents and its files, and built only if the engine has no image of that name."""
        dockerfile = dedent(dockerfile)
        files = {"Dockerfile": dockerfile, **(files or {})}
        contents = sorted((path, hashlib.sha256(as_bytes(content)).hexdigest()) for path, content in files.items())
        digest = hashlib.sha256(repr((self._parents(dockerfile), contents)).encode()).hexdigest()[:12]
        name = f"harness-test/t{self._owner}-{digest}"
        with alone(self._shared, digest):
            if not self.client.images.list(name=name):
                self._build(name, files)
        return name

    def _parents(self, dockerfile):
        found = []
        for name in re.findall(r"(?:^FROM |--from=)(\w[\w./:@-]*)", dockerfile, re.MULTILINE):
            with suppress(docker.errors.NotFound):  # a stage, or scratch
                found.append(self.client.api.inspect_image(name)["Id"])
        return found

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
        return self.build(_SLIM_BASE.format(label=f"harness.test={self._owner}"))

    @cached_property
    def runtime(self):
        """Python, uv and the user sky."""
        dockerfile = f"""
            FROM {self.base}
            COPY uv /usr/local/bin/uv
            RUN useradd --create-home --uid 1000 sky
            ENV UV_CACHE_DIR={CACHE} UV_PYTHON_DOWNLOADS=never
        """
        return self.build(dockerfile, {"uv": uv_binary().read_bytes()})

    @cached_property
    def tools(self):
        """The runtime, with the test packages and `with-index COMMAND`."""
        dockerfile = f"FROM {self.runtime}\nCOPY root /\nWORKDIR {PROJECT}"
        index = {f"root/index/{path}": content for path, content in index_files().items()}
        return self.build(dockerfile, {**index, "root/usr/local/bin/with-index": _WITH_INDEX})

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
        name, content = wheel("bulky", {f"bulky/part{n}.bin": bytes([n]) * 2_000_000 for n in range(6)})
        files = {
            "root/usr/local/bin/old-uv": uv_binary(OLD).read_bytes(),
            f"root/index/bulky/{name}": content,
            f"root{PROJECT}/pyproject.toml": project_with("bulky", "plain"),
        }
        return self.build(dockerfile, files)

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


if __name__ == "__main__":
    remove_images(docker.from_env(timeout=600), claim_kept_images() or sys.exit("a test run is using the kept images"))
