"""One preflight: every entry of the matrix, in order, against the tree and the reports."""

from collections.abc import Iterator
from pathlib import Path

from harness.preflight.matrix import Entry, read_matrix
from harness.preflight.multi_node import MultiNode
from harness.preflight.problems import Finding, Problem, grouped
from harness.preflight.single_node import SingleNode
from harness.preflight.tree import Tree


def preflight(matrix: bytes, root: Path, qualified: Path | None = None) -> list[Problem]:
    tree, entries = Tree(root), read_matrix(matrix)
    single_node = SingleNode(tree)
    multi_node = MultiNode(tree) if any("prefill" in entry.fields for entry in entries) else None
    images = None
    if qualified is not None:
        from harness.preflight.qualified import QualifiedImages  # a plain run does without the report's models

        images = QualifiedImages(qualified)

    def findings(entry: Entry) -> Iterator[Finding]:
        if multi_node and "prefill" in entry.fields:
            yield from multi_node.findings(entry.fields)
        elif entry.fields.get("srt-recipe"):
            yield from single_node.findings(entry.fields)
        if images:
            yield from images.findings(entry.fields["image"])

    return grouped((finding, entry.index, entry.label) for entry in entries for finding in findings(entry))
