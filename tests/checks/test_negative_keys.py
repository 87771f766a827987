"""Each way for a negative key to pass without looking, on a real image that has the thing."""

import json

import pytest

from tests.support.venvs import SITE, Venv, image_of
from tests.support.wheels import wheel

LINES = r"""
RUN useradd -m -u 1234 app && useradd -o -u 0 toor && mkdir -p /opt/app/sub /opt/shut /opt/conf /root/.ssh /data/doc \
 && echo k | tee /opt/app/sub/a.pem /root/.ssh/id /root/.netrc /tmp/deploy.pem /opt/shut/open '/opt/conf/*.conf' \
 && chmod 711 /opt/shut && printf 'a=1\r\ndebug=true\r\n' | tee /opt/conf/crlf.conf /data/settings \
 && printf '\357\273\277debug=true\n' > /opt/bom && printf '\377\376d\0e\0b\0u\0g\0' > /opt/utf16 \
 && printf 'GNU Affero\n General Public License\nLicense: GPL-3+\nLGPL-2.1\n' | tee /opt/LICENSE /data/doc/LICENSE \
 && echo 'machine example.com login me password Xk29fLq8Zr41' > /data/.netrc
ENV AWS_URL=http://plain KEY_1=x RELATIVE=sub
EXPOSE 22
VOLUME /srv/cache
USER toor
"""
VENVS = {
    "main": Venv(
        wheel("opencv-python", {"cv2/__init__.py": ""}),
        wheel("runtime-gpu", {"runtime/__init__.py": ""}),
        wheel("stripped", {"stripped/__init__.py": ""}),
        then="rm -r stripped-*.dist-info",
    ),
    "mounted": Venv(wheel("torch", {"torch/__init__.py": ""})),
}
MOUNTS = f"""
container:
  user: app
  mounts:
    - {{tmpfs: 1MiB, target: /tmp}}
    - {{source: settings, target: /data}}
    - {{tmpfs: 1MiB, target: /venvs/mounted/{SITE}}}
"""


def gone(path, **more):
    return {"kind": "file", "path": path, "exists": False, **more}


def forbid(pattern, path="/opt/app"):
    return {"kind": "tree", "path": path, "forbid": pattern}


def prints(text, pattern):
    return {"kind": "command", "run": ["printf", text], "not_stdout": pattern}


def licence(name, path="/opt/LICENSE"):
    return {"kind": "licenses", "files": path, "forbid": name}


def absent(name, venv="main"):
    return {"kind": "packages", "python": f"/venvs/{venv}", "absent": name, "consistent": False}


FAIL = {
    "negated-class": gone("/opt/app/sub/[^b].pem"),
    "named-class": gone("/opt/app/sub/[[:alpha:]].pem"),
    "home": gone("$HOME/.bashrc", expand=True),
    "forbid-negated-class": forbid("[^b].pem"),
    "forbid-named-class": forbid("[[:alpha:]].pem"),
    "forbid-from-above": forbid("/opt/**/*.pem"),
    "forbid-starred-top": forbid("/opt/*/sub/*.pem"),
    "forbid-no-slash": forbid("opt/app/sub/a.pem"),
    "crlf": {"kind": "file", "path": "/opt/conf/crlf.conf", "not_matches": "^debug=true$"},
    "crlf-text": {"kind": "file", "path": "/opt/conf/crlf.conf", "not_contains": "a=1\ndebug=true\n"},
    "bom": {"kind": "file", "path": "/opt/bom", "not_matches": "^debug"},
    "utf16": {"kind": "file", "path": "/opt/utf16", "not_matches": "^debug$"},
    "utf16-text": {"kind": "file", "path": "/opt/utf16", "not_contains": "debug"},
    "file-named-as-the-glob": {"kind": "file", "path": "/opt/conf/*.conf", "not_contains": "debug"},
    "unlistable": {"kind": "file", "path": "/opt/shut/*", "readable": False},
    "colour": prints(r"\033[31mERROR\033[0m: no", "^ERROR:"),
    "progress": prints(r"10%%\rERROR", "^ERROR$"),
    "another-environment": {"kind": "packages", "absent": "opencv-python", "consistent": False},
    "plus": prints("2.4.0+cpu", "2.4.0+cpu"),
    "uid-0": {"kind": "config", "not_user": "root"},
    "uid-0-exact": {"kind": "config", "not_user": "0:0", "exact": True},
    "env-class": {"kind": "config", "env": {"KEY_[[:digit:]]": None}},
    "env-glob": {"kind": "config", "env": {"AWS_*": {"not_matches": "^http:"}}},
    "volume-glob": {"kind": "config", "not_volumes": "/srv/*"},
    "replaced-user": {"kind": "user", "non_root": True},
    "wrapped": licence("Affero General Public License"),
    "spdx": licence("GPL-3.0-or-later"),
    "module": absent("cv2"),
    "no-metadata": absent("stripped"),
}
HIDDEN = {
    "hidden-file": gone("/tmp/deploy.pem"),
    "hidden-glob": gone("/t*/*.pem"),
    "hidden-tree": forbid("*.pem", "/tmp"),
    "hidden-only": {"kind": "tree", "path": "/tmp", "only": []},
    "hidden-text": {"kind": "file", "path": "/data/settings", "not_contains": "debug=true"},
    "hidden-pattern": {"kind": "file", "path": "/data/settings", "not_matches": "debug=t"},
    "hidden-licence": licence("Affero", "/data/doc/LICENSE"),
    "hidden-package": absent("torch", "mounted"),
}
CANNOT_TELL = {
    "unset": gone("$HF_HOME/token", expand=True),
    "relative": gone("$RELATIVE/a.pem", expand=True),
    "outside": forbid("/root/.ssh"),
    "deeper": forbid("sub/*.pem", "/opt"),
    "two-names": forbid("id_rsa a.pem"),
}
PASS = {
    "whole-line": prints(r"DEBUG=10\n", "DEBUG=1\n"),
    "top-alone": forbid(["./sub/*.pem", "*$py.class"], "/opt"),
    "gone": gone("/tmp/other.pem"),
    "anchored": forbid(["/a.pem", "/tmp", "/tmp/*", "./root/.ssh", "/opt/other/**/*.pem", "my file", "*,cover"]),
    "mounted-file": {"kind": "file", "path": "/data/only-mounted", "contains": "x", "not_contains": "y"},
    "mounted-text": {"kind": "file", "path": "/data/settings", "contains": "debug=false"},
    "other-user": {"kind": "config", "not_user": ["app", "1234", "nobody-at-all"], "not_ports": ["22/udp", "2"]},
    "other-version": licence(["GPL-3.0-only", "GPL-2.0", "Apache License, Version 2.0"]),
    "other-build": absent("runtime"),
}


@pytest.fixture(scope="module")
def run(module_harness, images):
    for name, text in {"settings": "debug=false", "only-mounted": "x", "doc/LICENSE": "MIT"}.items():
        module_harness.write(f"settings/{name}", text)
    cases = {**FAIL, **HIDDEN, **CANNOT_TELL, **PASS, "credentials": {"kind": "credentials"}}
    checks = "\n".join("- " + json.dumps({"id": name, **keys}) for name, keys in cases.items())
    return module_harness.qualify(image_of(images, VENVS, LINES), checks, top=MOUNTS).expect(1)


@pytest.mark.parametrize("name", FAIL)
def test_another_spelling_is_found(run, name):
    assert run[name]["status"] == "failed", run.says(name)
    assert not any("missing" in problem["code"] for problem in run[name]["problems"])


@pytest.mark.parametrize("name", HIDDEN)
def test_a_mount_hides_nothing(run, name):
    assert run[name]["status"] == "failed"
    assert "under a mount of the scenario" in run.says(name)
    assert name == "hidden-package" or "--tmpfs" not in run[name]["rerun"]


def test_credentials_are_sought_under_a_mount(run):
    assert "/data/.netrc" in run["credentials"]["facts"]["places"]


@pytest.mark.parametrize("name", CANNOT_TELL)
def test_a_place_that_is_in_doubt_does_not_pass(run, name):
    assert run[name]["status"] == "error"
    assert "could not tell" in run.says(name)


@pytest.mark.parametrize("name", PASS)
def test_what_is_really_absent_passes(run, name):
    assert run[name]["status"] == "passed", run.says(name)
