"""Whether an error is worth another try. Engines, registries, clusters and kubelets are all judged here."""

import re

TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, *range(520, 525)})  # 52x come from a registry's CDN
_STATUS = f"({'|'.join(map(str, sorted(TRANSIENT_STATUSES)))})"
_SIGNS = re.compile(
    r"timeout|timed out|deadline exceeded|context (deadline|cancel)|connection (reset|aborted|broken)|\bEOF\b"
    r"|QPS exceeded|too ?many ?requests|temporar|try again|device or resource busy|bad gateway|service unavailable"
    rf"|\b500 Internal|(status|code):? {_STATUS}\b|: {_STATUS} [a-z]",
    re.IGNORECASE,
)
# References and URLs say nothing of the cause: an image may be called lab/timeout.
_NAMES = re.compile(r'"[^"\s]*"(?=: )|(?<![\w.:@-])[\w.:@-]*+/[\w./:@-]*(?<!:)')


def is_transient_message(message: str) -> bool:
    return bool(_SIGNS.search(_NAMES.sub("name", message)))
