"""A real browser: Debian's headless Chromium, unpacked and not installed, driven through its DevTools pipe."""

import base64
import itertools
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager, suppress

from tests.support.downloads import debian_packages

DESKTOP, PHONE = (1200, 800), (360, 740)
_PACKAGE = "chromium-headless-shell"
_FLAGS = (
    "--remote-debugging-pipe",
    "--no-sandbox",  # it cannot be had as root, and only our own pages are opened
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
)


def _program(home):
    if installed := shutil.which(_PACKAGE):
        return installed, {}
    folder = debian_packages(_PACKAGE, "fonts-dejavu-core", with_dependencies=True)
    places = f"<dir>{folder}/usr/share/fonts</dir><include ignore_missing='yes'>/etc/fonts/fonts.conf</include>"
    (home / "fonts.conf").write_text(f"<fontconfig>{places}<cachedir>{home}</cachedir></fontconfig>")
    libraries = [*folder.glob("**/lib/*-linux-gnu"), *folder.glob("usr/lib/*-linux-gnu/pulseaudio")]
    env = {"LD_LIBRARY_PATH": ":".join(map(str, libraries)), "FONTCONFIG_FILE": str(home / "fonts.conf")}
    return folder / "usr/lib/chromium" / _PACKAGE, env


@contextmanager
def running_browser(folder):
    program, env = _program(folder)
    # The browser reads descriptor 3 and writes descriptor 4.
    argv = ["sh", "-c", 'exec "$@" 3<&0 4>&1 1>&2', "sh", program, *_FLAGS, f"--user-data-dir={folder}", "about:blank"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0
        ) as process,
    ):
        try:
            yield Browser(process, folder / "log")
        finally:
            process.stdin.close()  # which ends it, with its children
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


class Browser:
    def __init__(self, process, log):
        self._process, self._log = process, log
        self._numbers, self._unread, self._events, self._session = itertools.count(1), b"", [], {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Log", "Network", "Runtime"):
            self._call(f"{domain}.enable")

    def open(self, path, size=DESKTOP, scheme="light"):
        width, height = size
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": size == PHONE}
        self._call("Emulation.setDeviceMetricsOverride", **metrics)
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        with self._loading():
            assert "errorText" not in self._call("Page.navigate", url=path.as_uri())
        return self

    def follow(self, selector):
        with self._loading():
            self.value(f"document.querySelector({json.dumps(selector)}).click()")

    def value(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="it.innerText"):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {expression})")

    def unfold(self):
        self.each("details", "it.open = true")
        return self

    @property
    def text(self):
        return self.value("document.body.innerText")

    @property
    def requests(self):
        return [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """What the console shows, such as anything that the page's policy refused."""
        return [each["entry"]["text"] for each in self._seen("Log.entryAdded")]

    def spoken(self):
        """The role and name of all that a screen reader is given."""
        nodes = self._call("Accessibility.getFullAXTree")["nodes"]
        return [(node["role"]["value"], node.get("name", {}).get("value", "")) for node in nodes if not node["ignored"]]

    def screenshot(self, height=None):
        width, whole = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        return base64.b64decode(self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    @contextmanager
    def _loading(self):
        self._events.clear()
        yield
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._read())

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._read()).get("id") != number:
            self._events.append(message)
        assert "result" in message, message
        return message["result"]

    def _read(self):
        while b"\0" not in self._unread:
            answers = select.select([self._process.stdout], [], [], 300)[0]
            data = answers and self._process.stdout.read(1 << 20)
            assert data, f"the browser does not answer:\n{self._log.read_text()[-2000:]}"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
