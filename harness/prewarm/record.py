"""What a prewarm did, node by node. `--json` prints it."""

from collections import Counter
from typing import Literal

from pydantic import Field

from harness.model.report import Problem, Record

NodeStatus = Literal["warmed", "planned", "skipped", "failed"]


class Node(Record):
    name: str
    status: NodeStatus
    seconds: float | None = None  # from creating its pod until the node had the image
    digest: str | None = None  # as the node reports it
    reason: str | None = None
    fix: str | None = None
    image_id: str | None = None  # Modal's own name for the image


class Context(Record):
    name: str
    kind: Literal["kubernetes", "modal"] = "kubernetes"  # Modal has one node, which stands for its image cache
    namespace: str | None = None
    nodes: tuple[Node, ...] = ()
    requests: int = 0  # to its API server
    error: Problem | None = None  # what kept the whole cluster, or the rest of it, from being warmed

    @property
    def warmed(self) -> int:
        return sum(node.status == "warmed" for node in self.nodes)

    @property
    def problems(self) -> tuple[str, ...]:
        """One line each."""
        of_nodes = (f"{node.name}: {node.reason}" for node in self.nodes if node.status in ("failed", "skipped"))
        return (*([self.error.summary] if self.error else []), *of_nodes)


class Prewarmed(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    gate: Literal["prewarm"] = "prewarm"
    run: str
    reference: str
    pinned: str | None = None  # repository@digest; the registry is not asked unless a cluster answers
    dry_run: bool = False
    seconds: float = 0
    notes: tuple[str, ...] = ()
    contexts: tuple[Context, ...] = ()

    @property
    def counts(self) -> Counter[str]:
        return Counter(node.status for context in self.contexts for node in context.nodes)

    @property
    def exit_code(self) -> int:
        counts = self.counts
        if counts["failed"]:
            return 1
        if any(context.error for context in self.contexts):
            return 2
        return 3 if counts["skipped"] else 0
