"""For `restricted` with `like`: an image that works on Docker and breaks each rule of the other runtimes, and the same
image after the advised fixes.
"""

import json

from tests.gallery import parts
from tests.gallery.parts import SITE
from tests.support.images import CACHE, PROJECT
from tests.support.native import module
from tests.support.native_image import package

USER_SITE = "/home/sky/.local/lib/python3.11/site-packages"
_LISTEN = "import os, socket\nsocket.socket().bind(('127.0.0.1', int(os.environ['PORT'])))"
_SHARED = f"""
    RUN cp /usr/bin/id /usr/local/bin/root-id && chmod u+s /usr/local/bin/root-id && mkdir -p /data /srv/logs \\
     && echo kept > /data/seed && echo secret > /srv/private && chmod 600 /srv/private \\
     && chown -R sky:sky /data /srv {PROJECT}
"""
# As `sudo mkdir` would, at the first start.
_PREPARE = '#!/bin/sh\ntest -d /srv/made || test "$(root-id -u)" = 0 || { echo must be root >&2; exit 1; }\n'


def _image(images, site, lines):
    files = {
        **parts.unpacked(package("mine", module()), site=site),
        **parts.unpacked(parts.writes_at_home(), parts.asks_its_name(), site="/usr/local/lib/python3.11/dist-packages"),
        "/usr/local/bin/prepare": _PREPARE,
        "/usr/local/bin/listen": f"#!/usr/bin/python3\n{_LISTEN}",
    }
    return parts.with_files(images, images.working, files, (_SHARED + lines).replace("\n    ", "\n"))


def faulty(images):
    """A twin of the cache is in uv's default place, for a sync with no UV_CACHE_DIR."""
    lines = f"""
    RUN mkdir /home/sky/.cache && cp -a {CACHE} /home/sky/.cache/uv && chown -R sky:sky /home/sky \\
     && touch /tmp/left && ln -s /usr/bin/python3 /tmp/python3
    ENV PORT=80
    """
    return _image(images, USER_SITE, lines)


def fixed(images):
    folders = f"{CACHE} {PROJECT} /srv /data /home/sky"
    lines = f"""
    RUN mkdir /srv/made && chgrp -R 0 {folders} && chmod -R g=u {folders}
    ENV PORT=8080 HOME=/home/sky PYTHONPATH={SITE}
    VOLUME /data
    """
    return _image(images, SITE, lines)


def checks(table, *, syncs=("sync",)):
    """`table` has the keys of each `restricted` check, by its id."""
    known = {"sync": {}, "at-home": {"env": {"UV_CACHE_DIR": None}}, "in-place": {"venv": f"{PROJECT}/.venv"}}
    rows = [{"id": name, "kind": "uv-sync", "project": PROJECT, **known[name]} for name in syncs]
    for name, keys in table.items():
        rows.append({"id": name, "kind": "restricted", **keys, **({"errexit": True} if "run" in keys else {})})
    return "\n".join(f"- {json.dumps(row)}" for row in rows)


def like(runtime, **table):
    return {f"{runtime}.{name}": {"like": runtime, **keys} for name, keys in table.items()}


def fix_of(run, check):
    assert run[check]["status"] == "failed", run.says(check)
    return "\n".join(problem["fix"] for problem in run[check]["problems"])
