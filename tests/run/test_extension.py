"""A new target, and a new kind of check, are each one module and one registering line."""

import sys
from textwrap import dedent

TARGET = """
    from harness.model.report import Subject
    from harness.targets.base import Target
    from harness.targets.local import LocalSession
    from harness.targets.protocol import Backend

    class Toy(Target):
        def connect(self):
            self.subject = Subject(reference=self._job.reference, id="sha256:" + "7" * 64)
            return Shell({"TOY": self._job.request.target.partition(":")[2]})

    class Shell(Backend):
        def __init__(self, env):
            self._env, self._sessions = env, []

        def open(self, purpose):
            self._sessions.append(LocalSession(self._env))
            return self._sessions[-1]

        def close(self):
            for session in self._sessions:
                session.close()
"""
CHECK = """
    from harness.checks.base import Check, judged
    from harness.model.report import Finding

    class Toy(Check):
        kind: str = "toy"
        colour: str

        def run(self, context):
            found = context.session.identity.env.get("TOY")
            wrong = Finding(code="config.mismatch", subject="TOY", summary=f"it is {found}, not {self.colour}")
            return judged([wrong] * (found != self.colour), f"it is {found}")
"""
MAIN = """
    import harness.checks.kinds, harness.cli.main, harness.targets.kinds

    harness.targets.kinds.KINDS["toy:COLOUR"] = harness.targets.kinds.Kind("toy_target:Toy")
    harness.checks.kinds.KINDS["toy"] = "toy_check:Toy"
    harness.cli.main.main()
"""


def test_toy_check_runs_on_a_toy_target_beside_the_real_kinds(harness):
    harness.write("toy_target.py", TARGET)
    harness.write("toy_check.py", CHECK)
    harness.command = [sys.executable, "-c", dedent(MAIN)]
    checks = "- {id: red, kind: toy, colour: red}\n- {id: says, kind: command, run: 'echo $TOY', stdout: ^red$}"

    run = harness.qualify("app:1", checks, "--target", "toy:red").expect(0)
    assert (run.report["runner"]["target"], run.report["subject"]["id"][:10]) == ("toy:red", "sha256:777")
    assert [step["name"] for step in run.report["steps"]] == ["boot", "cleanup"]
    assert harness.qualify("app:1", checks, "--target", "toy:blue").expect(1).failed == ["red", "says"]
    assert "toy:COLOUR" in harness.qualify("app:1", checks, "--target", "toy").expect(2).stderr
