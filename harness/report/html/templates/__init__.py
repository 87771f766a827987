"""The jinja2 templates of the nightly and history pages, and what they may call."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined

from harness.model.units import count, format_duration
from harness.report.html import failures, markup, page, timeline, trends

_PAGE_PARTS = ("aside", "badge", "banner", "bullets", "definitions", "document", "moment", "tone")


def render_template(name: str, **values: object) -> str:
    return _environment().get_template(name).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_source), autoescape=True, undefined=StrictUndefined, finalize=markup.printable
    )
    environment.globals.update(
        {name: getattr(page, name) for name in _PAGE_PARTS},
        address=markup.address,
        count=count,
        duration=format_duration,
        failures=failures,
        plot=trends.plot,
        prose=markup.prose,
        table=_table,
        timeline=timeline,
    )
    return environment


def _source(name: str) -> str:
    """Line ends and indentation are for the template's reader: a page gets only the spaces within a line."""
    return re.sub(r"\n *", "", Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _table(name: str, columns: Sequence[str], look: str = "", *, caller: Callable[[], markup.Html]) -> markup.Html:
    return page.table(name, columns, [caller()], look)
