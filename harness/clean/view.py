"""Shows a clean-up as text or as JSON."""

import json
import os
from collections import Counter
from collections.abc import Iterator

from harness.clean.record import Cleaned, Place
from harness.model.secrets import Secrets
from harness.report import text

_MARKS = {"removed": "✓", "planned": "·", "kept": "-", "failed": "✗"}
_WORDS = {"removed": "removed", "planned": "would remove", "kept": "kept", "failed": "could not remove"}


def rendered(record: Cleaned, as_json: bool) -> str:
    secrets = Secrets()
    secrets.add_named(os.environ)
    if as_json:
        return json.dumps(secrets.mask_all(record.model_dump(by_alias=True)), indent=2)
    return secrets.mask("\n".join(line for place in record.places for line in _lines(place)))


def _lines(place: Place) -> Iterator[str]:
    counts: Counter[str] = Counter(item.status for item in place.items)
    tally = ", ".join(f"{word} {counts[status]}" for status, word in _WORDS.items() if counts[status])
    where = place.target + (f" in {place.namespace}" if place.namespace else "")
    yield text.one_line(f"{where}: {tally or ('not cleaned' if place.error else 'no leftovers')}")
    for item in place.items:
        yield text.one_line(f"  {_MARKS[item.status]} {_WORDS[item.status]} {item.kind} {item.name}: {item.reason}")
    if place.error:
        yield text.details(iter([("error", place.error.summary), *text.problem_rows(place.error)]), "    ")
