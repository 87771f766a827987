"""`port`: a port of the started container is open, on these addresses, or is not."""

import re
import sys
from ipaddress import IPv6Address, ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from harness.checks.base import Outcome, failed
from harness.checks.inside import RunsInside
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.spec import Many
from harness.model.units import listing
from harness.targets.queries import Read
from harness.targets.started_session import StartedSession

_SOCKET = re.compile(rb"^ *\d+: ([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4}) \S+ (\w\w) ", re.MULTILINE)
_LISTENING = b"0A"
_WHOLE = 1 << 30  # the session has a lower limit, and says so


def _address(given: str | bytes) -> str:
    address = ip_address(given)
    return str(address.ipv4_mapped or address if isinstance(address, IPv6Address) else address)


def sockets(table: bytes, protocol: str) -> list[tuple[str, int]]:
    """Of a file of /proc/net, which prints an address as 32-bit numbers. UDP has no state of listening."""
    found = []
    for address, port, state in _SOCKET.findall(table):
        if state == _LISTENING or protocol.startswith("udp"):
            words = (int(word, 16).to_bytes(4, sys.byteorder) for word in re.findall(rb".{8}", address))
            found.append((_address(b"".join(words)), int(port, 16)))
    return found


class PortCheck(RunsInside):
    kind: str = "port"
    port: Annotated[int, Field(ge=1, le=65535)]
    protocol: Literal["tcp", "tcp6", "udp", "udp6"] = "tcp"
    listening: bool = True
    addresses: Many[Annotated[str, AfterValidator(_address)]] = ()

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.addresses and not self.listening:
            raise ValueError("`listening: false` leaves nothing for `addresses` to check")
        return self

    def judge(self, session: StartedSession) -> Outcome:
        table = session.ask(Read(f"/proc/net/{self.protocol}", _WHOLE, timeout=self.limit))
        if table is None and not self.protocol.endswith("6"):  # a kernel may have no IPv6
            raise HarnessError(f"could not tell: the container has no /proc/net/{self.protocol}")
        every, name = sockets(table or b"", self.protocol), f"{self.protocol} port {self.port}"
        own = sorted({address for address, port in every if port == self.port})
        if own and self.protocol.startswith("tcp"):
            session.started.listens_on(self.port)  # raises if it is another's, on a network that it shares
        summary = f"{name} is open on {listing(own)}" if own else f"{name} is closed"
        lacking = [address for address in self.addresses if address not in own]
        if bool(own) == self.listening and not lacking:
            return Outcome(Status.PASSED, summary)
        problem = Finding(
            code="port.closed" if self.listening else "port.unwanted",
            subject=f"{self.port}/{self.protocol}",
            summary=summary + (f", and not on {listing(lacking)}" if own and lacking else ""),
            expected=f"{name} open on {listing(self.addresses) or 'any address'}" if self.listening else "it closed",
            found=listing((f"{address} port {port}" for address, port in sorted(set(every))), 20) or "no open port",
            fix="correct the server's settings, or the check: a socket for both IPv4 and IPv6 counts as tcp6 or udp6",
        )
        return failed(problem)
