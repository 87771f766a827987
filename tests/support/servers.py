"""An image of small commands that start in the ways that real ones do."""

import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.downloads import cached
from tests.support.wheels import library

SITE = "/usr/local/lib/python3.11/dist-packages"
# Each word on its command line changes one thing.
SERVER = r"""#!/usr/bin/python3 -u
import http.server, os, signal, socket, sys, time
words = sys.argv[1:]
if "stubborn" in words:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
else:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(3 if "unclean" in words else 0))
if "writes" in words:
    open("/home/sky/state", "w")
if "floods" in words:
    for number in range(2000):
        print(("x" * 99 + "\n") * 1000, "warmed up" if number == 1000 else "")
while "drowns" in words:
    print(("x" * 99 + "\n") * 100)
    time.sleep(0.001)
while "never" in words:
    print("loading shard")
    time.sleep(1)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path == "/hang":
            time.sleep(600)
        if self.path == "/die":
            os._exit(9)
        self.send_response(int(self.path[1:]) if self.path[1:].isdigit() else 200)
        self.end_headers()
        self.wfile.write(body or f"uid {os.getuid()} says {os.environ.get('WORD')}".encode())
    do_POST = do_GET

socket.gethostbyname(socket.gethostname())
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
if "master" in words:  # as gunicorn does, it listens before it loads the application
    while time.process_time() < 2:
        pass
    import application
if "forks" in words and (os.fork() or os.setsid()):
    if "daemon" in words:
        os._exit(0)
    os.wait()
server.serve_forever()
"""
NATIVE_SERVER = r"""
#include <netinet/in.h>
#include <unistd.h>
int main(void) {
    struct sockaddr_in at = {AF_INET, htons(8000), {htonl(INADDR_LOOPBACK)}};
    int own = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(own, (void *)&at, sizeof at) || listen(own, 8)) return 1;
    for (char asked[4096];;) {
        int peer = accept(own, 0, 0);
        if (read(peer, asked, sizeof asked) > 0 && write(peer, "HTTP/1.0 200 OK\r\n\r\nnative", 25)) {}
        close(peer);
    }
}
"""


def program(source, needs=(), static=False):
    """An executable that needs each of these libraries, in this order."""
    calls = [name.partition(".")[0] + "_call" for name in needs]
    source += "".join(f"int {c}(void); __attribute__((constructor)) void use_{c}(void) {{ {c}(); }}" for c in calls)
    target = f"{platform.machine()}-linux-{'musl' if static else 'gnu.2.28'}"

    def compile_into(kept):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "main.c").write_text(source)
            for name in needs:
                Path(folder, name).write_bytes(library(name))
            zig = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-O1", "-s", "main.c"]
            subprocess.run([*zig, *(f"./{name}" for name in needs), "-o", kept / "main"], cwd=folder, check=True)

    return (cached("compiled", (target, source, needs), compile_into) / "main").read_bytes()


def with_server(images):
    return images.build(f"FROM {images.runtime}\nCOPY server /usr/local/bin/\nUSER root", {"server": SERVER})


def starting(images, *lines, files=None, **instructions):
    """CMD and ENTRYPOINT as lists, and other Dockerfile lines as they are. `files` go to their absolute paths."""
    lines = [*(["COPY root /"] if files else []), *lines]
    lines += [f"{name} {json.dumps(words)}" for name, words in instructions.items()]
    files = {f"root{path}": content for path, content in (files or {}).items()}
    return images.build("\n".join([f"FROM {with_server(images)}", *lines]), files)


def native_server(images):
    """It has no Python, no shell and no C library."""
    files = {"server": program(NATIVE_SERVER, static=True)}
    return images.build(f'FROM scratch\nLABEL {images.label}\nCOPY server /\nENTRYPOINT ["/server"]', files)
