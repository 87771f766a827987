"""A process started in a pod: its standard streams, over the API server's WebSocket."""

# mypy: allow-untyped-calls

import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import websocket
from kubernetes.stream.ws_client import websocket_proxycare

from harness.cluster.connection import Cluster, reason_in
from harness.model import tls
from harness.targets.channel import ChannelLost

_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_PING_SECONDS = 15  # load balancers cut a connection that is quiet for a minute, as during a long sync
_SEND_SECONDS = 60
_CONNECT_SECONDS = 30
_FRAME = 1 << 18
FAULTS = (websocket.WebSocketException, OSError)


class Stream:
    def __init__(
        self, cluster: Cluster, pod: str, container: str, argv: Sequence[str], is_gone: Callable[[], bool]
    ) -> None:
        """`is_gone` ends a wait where no end of the stream will come, as when the node has died."""
        self.was_cut = False  # it ended with no word from the cluster that the process had
        self.status: int | None = None
        self._is_gone = is_gone
        self._stderr = bytearray()
        self._closed = threading.Event()

        def attempt() -> websocket.WebSocket:
            if is_gone():
                raise ChannelLost("the container ended before its probe started")
            query = {"container": container, "command": list(argv), "stdin": "true", "stdout": "true", "stderr": "true"}
            return open_websocket(cluster, f"{cluster.path('pods', pod)}/exec", query)

        self._socket = cluster.retrying(attempt)
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def send(self, data: bytes) -> None:
        self._socket.settimeout(_SEND_SECONDS)
        try:
            for start in range(0, len(data), _FRAME):
                self._socket.send_binary(bytes([_STDIN]) + data[start : start + _FRAME])
        except websocket.WebSocketException as error:
            raise OSError(str(error)) from None

    def receive(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            try:
                self._socket.settimeout(min(left, 1))
                kind, data = self._socket.recv_data(control_frame=True)
            except websocket.WebSocketTimeoutException:
                if self._is_gone():
                    return b""
                continue
            except FAULTS:
                kind, data = websocket.ABNF.OPCODE_CLOSE, b""
            if kind == websocket.ABNF.OPCODE_CLOSE:
                self.was_cut = True
                return b""
            if kind != websocket.ABNF.OPCODE_BINARY or len(data) < 2:
                continue
            if data[0] == _STDOUT:
                return bytes(data[1:])
            if data[0] == _STDERR:
                self._stderr = (self._stderr + data[1:])[-4000:]
            elif data[0] == _STATUS:
                code = re.search(rb'"ExitCode","message":"(\d{1,3})"', data)
                self.status = int(code[1]) if code else 0 if b'"Success"' in data else None
                if b'"Success"' not in data and b"NonZeroExitCode" not in data:
                    self.was_cut = True
                    self._stderr += reason_in(data[1:]).encode()
                return b""
        raise TimeoutError

    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    def close(self) -> None:
        self._closed.set()
        with suppress(*FAULTS):
            self._socket.shutdown()

    def _keep_alive(self) -> None:
        with suppress(*FAULTS):
            while not self._closed.wait(_PING_SECONDS):
                self._socket.ping()


def open_websocket(cluster: Cluster, path: str, query: Mapping[str, object]) -> websocket.WebSocket:
    url = "ws" + cluster.url(path, query).removeprefix("http")
    given, headers = cluster.credentials.configuration, cluster.headers()
    options = {"header": {**headers, "Sec-WebSocket-Protocol": "v4.channel.k8s.io"}}
    cluster.requests += 1
    try:  # the official client's own function takes no TLS context
        context = tls.context(ssl.CERT_REQUIRED if given.verify_ssl else ssl.CERT_NONE, bool(given.ssl_ca_cert))
        if given.ssl_ca_cert:
            context.load_verify_locations(given.ssl_ca_cert)
        if given.cert_file:
            context.load_cert_chain(given.cert_file, given.key_file)
        secure = {"context": context, "server_hostname": given.tls_server_name}
        options = websocket_proxycare(options, given, url, headers) if given.proxy else options
        opened: websocket.WebSocket = websocket.create_connection(url, _CONNECT_SECONDS, sslopt=secure, **options)
    except websocket.WebSocketBadStatusException as error:
        raise cluster.refusal("GET", path, error.status_code, reason_in(error.resp_body or b"")) from None
    except FAULTS as error:
        raise cluster.unreachable(error) from None
    return opened
