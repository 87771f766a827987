"""A converted file on real images. Each test passes in goss on the working one, and fails on the broken one."""

import hashlib
from functools import partial

import pytest
import yaml

from tests.kubernetes.runs import Together

SERVER = r"""#!/usr/bin/python3 -u
import http.server, os, socket, subprocess, sys
broken = os.path.exists("/broken")
open("/tmp/other.pid" if broken else "/tmp/server.pid", "w")
subprocess.Popen(["tail", "-f", "/dev/null"] if broken else ["sleep", "7000"])
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", 5354 if broken else 5353))
debug = socket.create_server(("127.0.0.1", 5678 if broken else 9000))

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        moved = 200 if broken else 302
        self.send_response({"/old": moved, "/health": 503 if broken else 200}.get(self.path, 200))
        self.send_header("location", "/new")
        self.send_header("content-type", "text/html" if broken else "text/plain")
        self.end_headers()
        said = f"{self.command} {self.path} {sent} {self.headers['Authorization']} {self.headers['X-Word']}"
        self.wfile.write(("Traceback" if broken else said).encode())
    do_PUT = do_GET

http.server.HTTPServer(("127.0.0.1" if broken else "0.0.0.0", 8000), Handler).serve_forever()
"""
SETTINGS = "name = app\nport = 8000\n"
WORKING = r"""
RUN echo app:x:1500:1500::/srv:/bin/sh >>/etc/passwd && printf 'app:x:1500:\nmedia:x:1600:a,app\n' >>/etc/group \
 && mkdir /srv/d && cd /srv && printf 'name = app\nport = 8000\n' >conf && for n in mode owner either size sum '[a] *'; \
 do cp conf "$n"; done && chmod 640 mode && chown app:media owner && ln -s conf link && ln -s gone dangling && ln -s conf to
"""
BROKEN = r"""
RUN touch /broken && sed -i '/^app:/d' /etc/passwd && printf 'app:x:1501:1500::/:/bin/false\nftp:x:9:9:::\n' >>/etc/passwd \
 && sed -i 's/^media:.*/media:x:1601:a,apps/; s/^root:x:0:/&app/' /etc/group && cd /srv && chmod 600 mode either \
 && chown 0 owner && echo debug = on | tee -a conf size sum && rm -r '[a] *' d link dangling to && ln -s /tmp d \
 && cp conf link && ln -s gone key && ln -s mode to && touch 'a b'
"""
AT_REST = rf"""
file:
  mode: {{path: /srv/mode, exists: true, mode: "0640"}}
  owner: {{path: /srv/owner, exists: true, owner: app, group: media}}
  either: {{path: /srv/either, exists: true, mode: {{or: ["0644", "0664"]}}}}
  size: {{path: /srv/size, exists: true, filetype: file, size: {len(SETTINGS)}}}
  any-size: {{path: /srv/size, exists: true, size: {{lt: 30}}}}
  sha256: {{path: /srv/sum, exists: true, sha256: {hashlib.sha256(SETTINGS.encode()).hexdigest()}}}
  md5: {{path: /srv/sum, exists: true, md5: {hashlib.md5(SETTINGS.encode()).hexdigest()}}}
  no-glob: {{path: "/srv/[a] *", exists: true}}
  folder: {{path: /srv/d/, exists: true, filetype: directory}}
  link: {{path: /srv/link, exists: true, filetype: symlink, mode: "0777", contents: [name = app]}}
  target: {{path: /srv/to, exists: true, linked-to: conf}}
  dangling: {{path: /srv/dangling, exists: true}}
  absent: {{path: /srv/key, exists: false, mode: "0600"}}
  lines: {{path: /srv/conf, exists: true, contains: ['/^port = \d+$/', "!debug"]}}
  whole: {{path: /srv/conf, exists: true, contents: {{have-suffix: "8000\n"}}}}
command:
  exit: {{exec: "false\ntest -e /broken", exit-status: 1}}
  streams: {{exec: "test -e /broken || exec >&2; echo hi", exit-status: 0, stdout: "", stderr: [hi]}}
  variable: {{exec: 'a=$(ls /); echo "${{a}}"', exit-status: 0, stdout: ["!/^broken$/", srv]}}
user:
  uid: {{username: app, exists: true, uid: 1500, gid: 1500}}
  home: {{username: app, exists: true, home: /srv, shell: /bin/sh}}
  groups: {{username: app, exists: true, groups: [app, media]}}
  only: {{username: app, exists: true, groups: {{not: {{contain-element: root}}}}}}
  ftp: {{exists: false}}
group:
  media: {{exists: true, gid: 1600}}
"""
RUNNING = """
file:
  made: {path: /tmp/server.pid, exists: true, owner: sky}
command:
  finds: {exec: 'exec grep -qa 700[0] /proc/[0-9]*/cmdline', exit-status: 0}
  not-itself: {exec: 'exec grep -qaF 7000 $(ls /proc/[0-9]*/cmdline | grep -v /$$/)', exit-status: 0}
port:
  bound: {port: "tcp:8000", listening: true, ip: [0.0.0.0]}
  "9000": {listening: true}
  udp:5353: {listening: true}
  tcp:5678: {listening: false}
process:
  sleep: {running: true}
  tail: {running: false}
http:
  health: {url: "http://localhost:8000/health", status: 200}
  follows: {url: "http://localhost:8000/old", status: 200, body: [GET /new]}
  stays: {url: "http://localhost:8000/old", status: 302, no-follow-redirects: true}
  clean: {url: "http://localhost:8000", status: 200, body: ["!Traceback"]}
  headers: {url: "http://localhost:8000", status: 200, headers: ["Content-Type: text/plain"]}
  put: {url: "http://localhost:8000/a", status: 200, method: PUT, request-body: b, request-headers: ["x-word: c"],
        username: me, password: made-up, body: [PUT /a b Basic, " c"]}
"""
FILES = {"at-rest": [AT_REST], "started": [AT_REST, RUNNING]}


def goss_tests(name):
    sections = {}
    for text in FILES[name]:
        for resource, tests in yaml.safe_load(text).items():
            sections.setdefault(resource, {}).update(tests)
    return sections


@pytest.fixture(scope="module")
def runs(module_harness, images):
    harness = module_harness
    start = f'FROM {images.runtime}\nUSER root\nCOPY server /usr/local/bin/\nCMD ["server"]{WORKING}'
    both = {"working": start, "broken": start + BROKEN}
    built = {name: images.build(f"{lines}USER sky", {"server": SERVER}) for name, lines in both.items()}

    def run(name, image):
        file = harness.write(f"{name}-{image}.yaml", yaml.safe_dump(goss_tests(name)).encode())
        scenario = harness.run("init", "--from-goss", file, "--image", built[image]).expect(0).stdout
        # What never comes up is not waited for, and a busy machine gets its time.
        scenario = scenario.replace("WAIT: 30s", "WAIT: 30s" if image == "working" else "WAIT: 5s")
        scenario = scenario.replace("timeout: 10s", "timeout: 2m").replace("timeout: 5s", "timeout: 2m")
        out = f"out-{name}-{image}"
        file = harness.write(f"scenario-{name}-{image}.yaml", scenario.encode())
        return harness.finish(harness.start("qualify", "--scenario", file, "--out", out), out)

    return Together({(name, image): partial(run, name, image) for name in FILES for image in built}, 2)


@pytest.mark.parametrize("name", FILES)
def test_every_test_passes_on_the_working_image(runs, name):
    run = runs[name, "working"].expect(0)
    assert set(run.statuses.values()) == {"passed"}
    assert ("start" in run.statuses) == (name == "started")


@pytest.mark.parametrize("name", FILES)
def test_every_test_fails_on_the_broken_image(runs, name):
    run = runs[name, "broken"].expect(1)
    assert set(run.statuses.values()) == {"passed", "failed"}
    names = [f"{resource}-{test}".replace(":", "-") for resource, tests in goss_tests(name).items() for test in tests]
    assert [each for each in names if not any(f"{row}-".startswith(f"{each}-") for row in run.failed)] == []
