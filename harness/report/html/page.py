"""The frame that the pages share, and its small parts."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from harness.report.html.markup import NOTHING, Html, fill, joined, prose, stylesheet

# A state is told by its word and its mark, so that colour is never the only sign.
_LOOKS = {
    ("good", "✓"): ("passed", "qualified", "clean", "promoted", "unchanged"),
    ("bad", "✗"): ("failed", "rejected", "problems", "refused"),
    ("warn", "!"): ("warned", "slow", "flip"),
    ("warn", "…"): ("incomplete", "unchecked", "withheld"),
    ("unsure", "?"): ("error", "stopped"),
}
_LOOK_OF = {word: look for look, words in _LOOKS.items() for word in words}
_QUIET = ("quiet", "-")

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="referrer" content="no-referrer">
<title>{}</title>
{}
</head>
<body>
{}
<nav aria-label="Sections">{}</nav>
<main>
{}
</main>
<footer>{}</footer>
</body>
</html>
"""


def document(title: str, header: Html, sections: Sequence[tuple[str, Html]], footer: Html) -> Html:
    """A section with no content is left out."""
    style, policy = _style_and_policy()
    shown = [(name.lower().replace(" ", "-"), name, body) for name, body in sections if body]
    links = joined(fill('<a href="#{}">{}</a>', anchor, name) for anchor, name, _ in shown)
    bodies = (fill('<section aria-labelledby="{0}"><h2 id="{0}">{1}</h2>\n{2}</section>', *each) for each in shown)
    return fill(_PAGE, policy, title, style, header, links, joined(bodies, "\n"), footer)


@cache
def _style_and_policy() -> tuple[Html, str]:
    rules = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(rules.encode()).digest()).decode()
    return stylesheet(rules), f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"


def banner(verdict: str, scope: str, subject: str, reason: str, figures: Iterable[Html]) -> Html:
    colour, mark = _LOOK_OF.get(verdict, _QUIET)
    return fill(
        '<header class="{}"><h1><span class="verdict"><i aria-hidden="true">{}</i> {}</span> '
        '<span class="scope">{}</span> <span class="subject">{}</span></h1>'
        '<p class="reason">{}</p><ul class="figures">{}</ul></header>',
        *(colour, mark, verdict, scope, subject, prose(reason)),
        joined(fill("<li>{}</li>", figure) for figure in figures if figure),
    )


def tone(state: str) -> str:
    return _LOOK_OF.get(state, _QUIET)[0]


@cache
def badge(state: str, words: str = "") -> Html:
    colour, mark = _LOOK_OF.get(state, _QUIET)
    return fill('<b class="badge {}"><i aria-hidden="true">{}</i> {}</b>', colour, mark, words or state)


def moment(stamp: str | None) -> Html:
    if not stamp:
        return NOTHING
    return fill('<time datetime="{}">{}</time>', stamp, stamp.replace("T", " ").replace("Z", " UTC"))


def definitions(rows: Iterable[tuple[str, object]]) -> Html:
    items = joined(
        fill("<dt>{}</dt><dd>{}</dd>", label, prose(value) if type(value) is str else value)
        for label, value in rows
        if value
    )
    return fill("<dl>{}</dl>", items) if items else NOTHING


def bullets(lines: Iterable[str]) -> Html:
    items = joined(fill("<li>{}</li>", prose(line)) for line in lines)
    return fill('<ul class="lines">{}</ul>', items) if items else NOTHING


def table(name: str, columns: Sequence[str], rows: Iterable[Html], look: str = "") -> Html:
    """A table that is too wide scrolls by itself, and the keyboard can reach it."""
    if not (body := joined(rows, "\n")):
        return NOTHING
    return fill(
        '<div class="panel scrolls" role="group" aria-label="{0}" tabindex="0"><table class="{1}" aria-label="{0}">'
        "<thead><tr>{2}</tr></thead><tbody>\n{3}</tbody></table></div>",
        *(name, look, joined(fill('<th scope="col">{}</th>', column) for column in columns), body),
    )


def aside(words: str) -> Html:
    return fill('<p class="aside">{}</p>', words)
