"""`http`: one request to the started command, with its headers and redirects."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated
from urllib.parse import urljoin, urlsplit

from pydantic import AfterValidator, Field

from harness.checks import patterns
from harness.checks.base import Outcome, judged
from harness.checks.inside import RunsInside
from harness.checks.workload.start import http
from harness.checks.workload.start.keys import Method, Url, loopback
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.spec import Many, Regex
from harness.model.units import format_size, shortened
from harness.targets.started import Started
from harness.targets.started_session import StartedSession

_MOST_REQUESTS = 10
_REDIRECTS, _KEEP_THE_METHOD = (301, 302, 303, 307, 308), (307, 308)


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or re.search(r"[\r\n]", value):
            raise ValueError("a header has a name of one word, and a value of one line")
    return {name.title(): value for name, value in headers.items()}


class HttpCheck(RunsInside):
    kind: str = "http"
    url: Url
    method: Method = "GET"
    headers: Annotated[dict[str, str], AfterValidator(_sendable)] = {}
    body: str | None = None
    follow: bool = False
    status: Annotated[int, Field(ge=100, le=599)] | None = None
    matches: Many[Regex] = ()
    not_matches: Many[Regex] = ()
    header_matches: Many[Regex] = ()
    not_header_matches: Many[Regex] = ()

    def variables(self) -> Mapping[str, str | None]:
        logins = {f"{name}-token": self.headers.get(name, "").split(" ")[-1] for name in ("Authorization", "Cookie")}
        return {**self.headers, **logins}

    def judge(self, session: StartedSession) -> Outcome:
        answer, request = self._answer(session.started), f"{self.method} {self.url}"
        if answer.status != self.status if self.status else not 200 <= (answer.status or 0) < 300:
            says = f"gives {shortened(answer.described, 120)}"
            problem = self._finding(says, f"HTTP {self.status or '2xx'}", answer.described)
            has_patterns = any((self.matches, self.not_matches, self.header_matches, self.not_header_matches))
            unread = Outcome(Status.SKIPPED, "its answer was not compared") if has_patterns else None
            return judged([problem], "", unchecked=unread)
        if answer.is_cut and (self.matches or self.not_matches):
            raise HarnessError(f"could not tell: the answer is over the limit of {format_size(http.MOST_BODY)}")
        return judged(list(self._mismatches(answer)), f"{request} gives HTTP {answer.status}")

    def _answer(self, started: Started) -> http.Answer:
        url, method, body = self.url, str(self.method), None if self.body is None else self.body.encode()
        for _ in range(_MOST_REQUESTS):
            answer = http.ask(started, url, method, body, self.limit, self.headers)
            location = next((value for name, value in answer.headers if name.lower() == "location"), None)
            if not (self.follow and location and answer.status in _REDIRECTS):
                return answer
            try:
                url = loopback(urljoin(url, location))
            except ValueError:
                message = f"could not tell: it redirects to {shortened(location)}, which is not plain http on loopback"
                raise HarnessError(message, "drop `follow`, and expect the redirect's own `status`") from None
            if answer.status not in _KEEP_THE_METHOD:
                method, body = "HEAD" if method == "HEAD" else "GET", None
        return http.Answer(None, f"it still redirects after {_MOST_REQUESTS} requests")

    def _mismatches(self, answer: http.Answer) -> Iterator[Finding]:
        headers = "\n".join(f"{name.title()}: {value}" for name, value in answer.headers)
        names = "the headers " + shortened(", ".join(name.title() for name, _ in answer.headers))  # no cookie's value
        for what, text, found, wanted, unwanted in (
            ("body", answer.body, answer.described, self.matches, self.not_matches),
            ("header", headers, names, self.header_matches, self.not_header_matches),
        ):
            for pattern in (each for each in wanted if not patterns.search(each, text, self.limit)):
                yield self._finding(f"has no {what} that matches /{pattern}/", f"a {what} matching /{pattern}/", found)
            for pattern in (each for each in unwanted if patterns.search_unwanted(each, text, self.limit)):
                yield self._finding(f"has a {what} that matches /{pattern}/", f"no {what} matching /{pattern}/", found)

    def _finding(self, says: str, expected: str, found: str) -> Finding:
        return Finding(
            code="start.request",
            subject=urlsplit(self.url).path or "/",
            summary=f"{self.method} {self.url} {says}",
            expected=expected,
            found=found,
            fix="see the server's log, and correct the image or the request",
        )
