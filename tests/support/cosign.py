"""The real cosign, from conda-forge. It reaches loopback only: all else goes to a proxy that refuses it."""

import re
import shlex
import subprocess
from contextlib import contextmanager

from tests.support.downloads import conda_environment
from tests.support.fronts import Answer, serving
from tests.support.sharing import ROOT

PASSWORD = "sesame"
_GUIDE = (ROOT / "docs/guides/promote.md").read_text().replace("\\\n", "")
TRUST, VERIFY = (shlex.split(line)[1:] for line in re.findall(r"^cosign \S+ .*--.*", _GUIDE, re.MULTILINE))
POLICY = re.findall(r"```cue\n(.*?)```", _GUIDE, re.DOTALL)[0]


class Cosign:
    def __init__(self, folder, proxy):
        self.folder = folder
        self._program = conda_environment("cosign=3.0.4") / "bin/cosign"
        self._env = {"HOME": str(folder), "COSIGN_PASSWORD": PASSWORD, "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}

    def run(self, *arguments, check=True, **env):
        done = subprocess.run(
            [self._program, *arguments],
            cwd=self.folder,
            env=self._env | env,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def objection(self, image, key, *more):
        """Runs the command of the promotion guide. Returns the last line of its error, or None if it verifies."""
        command = [str(key) if word == "ci.pub" else word for word in VERIFY[:-1]]
        done = self.run(*command, *more, image, check=False)
        return done.stderr.strip().split("\n")[-1] if done.returncode else None


@contextmanager
def offline_cosign(folder):
    with serving(lambda request: Answer(403)) as proxy:
        (cosign := Cosign(folder, f"http://{proxy.address}")).run(*TRUST)
        yield cosign
    assert proxy.seen == []
