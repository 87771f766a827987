"""What a pytest process and the bridge say to each other, over a Unix socket in a private folder.

Both ends are ours and on this machine. The plugin imports this module, so it keeps to the standard library.
"""

import marshal
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

_LONGEST_FOLDER = 70  # a socket's whole path is limited to about 100 bytes


def listen() -> tuple[socket.socket, Path]:
    """The socket and its path. The caller removes the folder, which only this user may enter."""
    parent = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="harness-", dir=parent if len(os.fsencode(parent)) < _LONGEST_FOLDER else "/tmp")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.path.join(folder, "bridge"))
    listener.listen(128)
    return listener, Path(folder, "bridge")


def send(connection: socket.socket, message: dict[str, Any]) -> None:
    data = marshal.dumps(message)
    connection.sendall(len(data).to_bytes(4, "big") + data)


def receive(connection: socket.socket) -> dict[str, Any]:
    """Raises ConnectionError once the other end has gone."""
    message: dict[str, Any] = marshal.loads(_take(connection, int.from_bytes(_take(connection, 4), "big")))
    return message


def _take(connection: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (piece := connection.recv(min(size - len(data), 1 << 20))):
            raise ConnectionResetError
        data += piece
    return data
