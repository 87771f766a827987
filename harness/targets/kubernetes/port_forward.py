"""A connection to a port on a pod's loopback, through the API server. It needs nothing of the image."""

# mypy: allow-untyped-calls

import time
from contextlib import suppress

import websocket

from harness.cluster.connection import Cluster
from harness.targets.kubernetes.stream import FAULTS, open_websocket

_DATA, _ERROR = 0, 1


class PortForward:
    def __init__(self, cluster: Cluster, pod: str, port: int) -> None:
        path = f"{cluster.path('pods', pod)}/portforward"
        self._socket = cluster.retrying(lambda: open_websocket(cluster, path, {"ports": port}))
        self._greeted: set[int] = set()  # each channel opens with the port's number

    def send(self, data: bytes) -> None:
        with suppress(*FAULTS):  # `receive` has the reason
            self._socket.send_binary(bytes([_DATA]) + data)

    def receive(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            try:
                self._socket.settimeout(left)
                kind, frame = self._socket.recv_data()
            except websocket.WebSocketTimeoutException:
                break
            except FAULTS:
                return b""
            if kind == websocket.ABNF.OPCODE_CLOSE:
                return b""
            if len(frame) < 2:
                continue
            channel, data = frame[0], bytes(frame[1 if frame[0] in self._greeted else 3 :])
            self._greeted.add(channel)
            if data and channel == _ERROR:
                said = data.decode(errors="replace")
                raise ConnectionError("Connection refused" if "refused" in said else said[-200:])
            if data:
                return data
        raise TimeoutError

    def close(self) -> None:
        with suppress(*FAULTS):
            self._socket.shutdown()
