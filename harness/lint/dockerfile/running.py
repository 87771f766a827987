"""RUN: its mounts, which vanish afterwards, around its commands."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.lint.accounts import ROOT
from harness.lint.dockerfile.copying import Origin
from harness.lint.dockerfile.syntax import Instruction
from harness.lint.files import Doubt, Node, absolute, anything
from harness.lint.shell.interpreter import run_argv
from harness.lint.shell.process import Process
from harness.lint.stage import Stage
from harness.shell.expansion import UNKNOWN, Expander


@dataclass(frozen=True)
class Run:
    instruction: Instruction
    stage: Stage
    words: Expander
    origin: Callable[[str], Origin]
    caches: dict[str, Node]  # cache mounts keep their contents from one RUN to the next

    def apply(self) -> None:
        stage, line = self.stage, self.instruction.line
        mounted = [mount for spec in self.instruction.flag("mount") if (mount := self._mount(spec))]
        run_argv(Process.of(stage, line, self.words.unset), self._argv())
        stage.note_losses(line, "this RUN removes it")
        for target, cache_id, before in reversed(mounted):
            if cache_id and (left := stage.files.get(target)):
                self.caches[cache_id] = left
            stage.files = stage.files.put(target, before)
            stage.note_losses(line, f"it is inside the mount at {target}, which vanishes when this RUN ends")

    def _argv(self) -> list[str]:
        step = self.instruction
        if (argv := step.json) is not None:
            return argv
        if len(step.heredocs) == 1 and step.text == step.heredocs[0].opener:
            body = step.heredocs[0].body
            first = body.partition("\n")[0]
            return [*(first[2:].split() if first.startswith("#!") else self.stage.shell[:-1]), "-c", body]
        return [*self.stage.shell, step.text + "".join(f"\n{doc.body}{doc.name}" for doc in step.heredocs)]

    def _mount(self, spec: str) -> tuple[str, str | None, Node | None] | None:
        stage, line = self.stage, self.instruction.line
        keys = {key.lower(): value for key, _, value in (p.partition("=") for p in self.words.text(spec).split(","))}
        kind, written = keys.get("type", "bind"), keys.get("target") or keys.get("dst") or keys.get("destination")
        if not written or UNKNOWN in written:
            return None
        target = stage.files.real(absolute(stage.workdir, written))
        cache_id = absolute("/", keys.get("id") or target) if kind == "cache" else None
        node = Node("directory" if kind in ("cache", "tmpfs") else "file", line, ROOT, ROOT)
        doubt = Doubt(line, f"it comes from a {kind} mount")
        if cache_id:
            node = self.caches.get(cache_id) or replace(anything(doubt), kind="directory", maybe=False)
        elif kind == "bind":
            found = self.origin(keys.get("from", "")).find(keys.get("source") or keys.get("src") or "/", line, stage)
            node = found[0][1] if found else anything(doubt)
        before = stage.files.get(target)
        stub = Node("directory", line, maybe=True, doubt=Doubt(line, "some builders leave a mount's empty folder"))
        stage.files = stage.files.put(target, stub, stub).put(target, replace(node, maybe=node.maybe), stub)
        return target, cache_id, before or (stub if node.kind == "directory" else None)
