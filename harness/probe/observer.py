"""Runs in the network of a started container: lists its ports, and carries one connection at a time.

This text is a container's whole command. It may run on an interpreter that has no standard library beside it,
so it imports only what is built in. A line is answered with a line; one that starts with ! is an error.
"""

import _socket
import sys

_LISTENING = "0A"
_ENGINES_RESOLVER = "0B00007F"  # 127.0.0.11


def ports() -> "list[int]":
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        try:
            with open(table, "rb") as lines:
                for line in lines:
                    _, local, _, state = line.decode().split()[:4]
                    if state == _LISTENING and not local.startswith(_ENGINES_RESOLVER):
                        found.add(int(local.rpartition(":")[2], 16))
        except FileNotFoundError:  # a kernel with no IPv6
            pass
    return sorted(found)[:1000]


def _say(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def main() -> None:
    connection = _socket.socket()
    _say("ready")
    for line in sys.stdin:
        verb, *words = line.split()
        answer = ""
        try:
            if verb == "ports":
                answer = " ".join(map(str, ports()))
            elif verb == "connect":
                connection.close()
                connection = _socket.socket(_socket.AF_INET6 if ":" in words[0] else _socket.AF_INET)
                connection.settimeout(10)
                connection.connect((words[0].encode(), int(words[1])))
            elif verb == "send":
                connection.sendall(bytes.fromhex(words[0]))
            elif verb == "receive":
                connection.settimeout(float(words[0]))
                answer = connection.recv(1 << 16).hex()
            else:
                connection.close()
        except OSError as error:
            answer = "!" + (error.strerror or "timed out")
        _say(answer)


if __name__ == "__main__":
    main()
