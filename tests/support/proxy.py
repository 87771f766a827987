"""A loopback TCP proxy in front of a real server, which can misbehave first."""

import contextlib
import socket
import socketserver
import threading

from tests.support.second_engine import within_reach

UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@contextlib.contextmanager
def proxy(connect, intercept=lambda request: None):
    """`intercept` sees each chunk from the client, and may return an answer of its own. Yields host:port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with connect() as upstream, contextlib.suppress(OSError):
                back = threading.Thread(target=self.copy_back, args=[upstream], daemon=True)
                back.start()
                while data := self.request.recv(1 << 16):
                    if answer := intercept(data):
                        self.request.sendall(answer)
                        break
                    upstream.sendall(data)
                upstream.shutdown(socket.SHUT_WR)
                back.join()

        def copy_back(self, upstream):
            with contextlib.suppress(OSError):
                while data := upstream.recv(1 << 16):
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            with within_reach(port := server.server_address[1]):
                yield f"127.0.0.1:{port}"
        finally:
            server.shutdown()


def failing(marker, times):
    """Answers 503 to the first requests that hold `marker`; `.left` counts down."""

    def intercept(request):
        if marker in request.partition(b"\r\n")[0] and intercept.left:
            intercept.left -= 1
            return UNAVAILABLE
        return None

    intercept.left = times
    return intercept
