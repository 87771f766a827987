"""Shows a prewarm: a line for each node as it ends, or one JSON document."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.model.report import Problem
from harness.model.secrets import Secrets
from harness.model.units import count, format_duration, listing
from harness.prewarm.record import Node, NodeStatus, Prewarmed
from harness.prewarm.run import Listener
from harness.report import text
from harness.report.terminal import Terminal

_MARKS = {"warmed": ("✓", "32"), "planned": ("·", "2"), "skipped": ("-", "33"), "failed": ("✗", "31")}


def _reached(record: Prewarmed) -> Iterator[str]:
    wanted: NodeStatus = "planned" if record.dry_run else "warmed"
    if clusters := [context for context in record.contexts if context.kind == "kubernetes"]:
        counts = Counter(node.status for context in clusters for node in context.nodes)
        nodes = f"{counts[wanted]} of {count(counts.total(), 'node')}" + " would pull" * record.dry_run
        used, contexts = sum(not context.error for context in clusters), count(len(clusters), "context")
        where = contexts if used == len(clusters) else f"{used} of {contexts}"
        yield f"{nodes} in {where}" if counts else "no node was reached"
    for modal in (context for context in record.contexts if context.kind == "modal"):
        does, does_not = ("would build", "would not build") if record.dry_run else ("has", "did not get")
        yield f"Modal {does if any(node.status == wanted for node in modal.nodes) else does_not} the image"


class Printout(Terminal, Listener):
    def __init__(self) -> None:
        super().__init__()
        self._secrets = Secrets()
        self._secrets.add_named(os.environ)
        self._total = 0
        self._ended: Counter[str] = Counter()
        self._fixes: set[str] = set()
        self.begin("prewarm")

    def planned(self, context: str, nodes: Sequence[Node]) -> None:
        self._total += len(nodes)
        self._width = min(64, max(self._width, *(len(f"{context}/{node.name}") for node in nodes)))

    def node(self, context: str, node: Node) -> None:
        self._ended[node.status] += 1
        mark, colour = _MARKS[node.status]
        said = {"warmed": node.digest, "planned": "would pull", "skipped": "skipped:"}.get(node.status)
        reason = node.reason or (node.image_id and f"as {node.image_id}")
        reason = f"({reason})" if reason and node.status == "warmed" else reason
        name = f"{text.one_line(f'{context}/{node.name}'):<{self._width}}"
        duration = self._paint("2", f"{'' if node.seconds is None else format_duration(node.seconds):>6}")
        words = text.one_line(" ".join(filter(None, (said, reason))))
        self._print(f"{self._paint(colour, mark)} {name} {duration}  {words}")
        if node.fix and node.fix not in self._fixes:  # a whole pool tends to fail in one way
            self._fixes.add(node.fix)
            self._print(text.details(iter([("fix", node.fix)]), "    "))

    def lost(self, context: str, problem: Problem) -> None:
        name = f"{text.one_line(context):<{self._width}}"
        self._print(f"{self._paint('31', '?')} {name} {'':6}  {text.one_line(problem.summary)}")
        if rows := text.details(text.problem_rows(problem), "    "):
            self._print(rows)

    def pulling(self, nodes: int) -> None:
        failed = f", {self._ended['failed']} failed" if self._ended["failed"] else ""
        done = f"{self._ended['warmed']} of {count(self._total, 'node')} warm, {nodes} pulling{failed}"
        self.progress(done if self._total else "asking the clusters")

    def conclusion(self, record: Prewarmed) -> None:
        counts, code = record.counts, record.exit_code
        word = "dry run" if record.dry_run else "warm" if not code else "not all warm" if counts["warmed"] else "cold"
        lost = [context.name for context in record.contexts if context.error]
        word = self._paint("1;31" if code else "1;32", word)
        summary = ", and ".join(_reached(record))
        self._print(f"\n{word}  {summary}, in {format_duration(record.seconds)}")
        named = [(f"{context.name}/{node.name}", node) for context in record.contexts for node in context.nodes]
        rows = [("image", record.pinned or record.reference), ("error", ", ".join(lost))]
        rows += [(kind, listing((n for n, node in named if node.status == kind), 40)) for kind in ("failed", "skipped")]
        if len(times := sorted((node.seconds or 0, name) for name, node in named if node.status == "warmed")) > 2:
            median, slowest = (format_duration(times[place][0]) for place in (len(times) // 2, -1))
            rows.append(("times", f"median {median}, slowest {slowest} on {times[-1][1]}"))
        self._print(text.details(((label, text.one_line(words)) for label, words in rows if words), "    "))

    def document(self, record: Prewarmed) -> None:
        self._is_live = False
        super()._print(json.dumps(self._secrets.mask_all(record.model_dump(by_alias=True)), indent=2))

    def _print(self, line: str) -> None:
        super()._print(self._secrets.mask(line))
