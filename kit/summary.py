"""Says what a run of the real-GPU tests proved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_OUTCOMES = {"failure": "failed", "error": "error", "skipped": "not run"}  # by junit's tag
_RAN_TO_THE_END = (0, 1, 5)  # pytest's statuses: all passed, some failed, none was selected


@dataclass(frozen=True)
class Result:
    test: str
    outcome: str
    reason: str = ""


def read_junit(path: Path) -> list[Result]:
    if not path.exists():
        return []
    # A test that was interrupted has no name.
    return [_result(case) for case in ElementTree.parse(path).iter("testcase") if case.get("name")]


def _result(case: ElementTree.Element) -> Result:
    for tag, outcome in _OUTCOMES.items():
        if (found := case.find(tag)) is not None:
            reason = found.get("message", "").partition("\n")[0]
            if (in_setup := reason.removeprefix('failed on setup with "')) != reason:
                reason = in_setup.removesuffix('"')
            return Result(case.attrib["name"], outcome, reason.removeprefix("Failed: "))
    return Result(case.attrib["name"], "passed")


def judge(
    status: int, results: Sequence[Result], reports: Sequence[Mapping[str, Any]], host_root: str | None
) -> tuple[int, str]:
    """The exit code and the text. Passing tests are not enough: a report must show that a kernel ran."""
    outcomes = [result.outcome for result in results]
    gpus = {
        f"{gpu['name']} ({gpu['architecture']}, driver {gpu['driver'] or 'unknown'})"
        for report in reports
        if report["scope"] == "gpu"
        for gpu in report["runner"]["gpus"]
    }
    if status not in _RAN_TO_THE_END:
        code, verdict = 2, "incomplete: the tests were stopped or could not start; log.txt says why"
    elif "failed" in outcomes:
        code, verdict = 1, "failed: log.txt has the details"
    elif not gpus or "passed" not in outcomes:
        code, verdict = 2, "incomplete: no test passed with a kernel on a GPU, so this run proves nothing"
    elif status:
        code, verdict = 2, "incomplete: some tests could not be set up"
    else:
        code, verdict = 0, "passed"
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("passed", *_OUTCOMES.values()))
    lines = [verdict, f"tests: {counts}", *(f"a kernel ran on: {gpu}" for gpu in sorted(gpus))]
    if host_root and host_root != "/":
        lines.append(f"the hardware was read from HARNESS_HOST_ROOT={host_root}, so it may be a stand-in")
    return code, "\n".join([*lines, *_by_reason(results), ""])


def _by_reason(results: Sequence[Result]) -> Iterator[str]:
    for outcome in _OUTCOMES.values():
        own = [result for result in results if result.outcome == outcome]
        for reason in dict.fromkeys(result.reason for result in own):
            yield f"\n{outcome}: {reason}"
            yield from (f"    {result.test}" for result in own if result.reason == reason)
