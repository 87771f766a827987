"""What `baseline` makes of two reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from harness.checks.base import Context
from harness.checks.baseline.check import BaselineCheck
from harness.checks.baseline.margins import allowed
from harness.model.request import Baseline
from harness.model.units import parse_size
from harness.report.acceptance import Acceptance
from harness.scenario.accept import Accept
from tests.support.runs import past_report

SITE = "/venv/lib/python3.11/site-packages"


def report(*packages, size=100, layers=(), contents=None, **rest):
    """Each package is `name version [manager [place]]`."""
    words = ([*(given := each.split()), *("python", SITE)[len(given) - 2 :]] for each in packages)
    listed = [dict(zip(("name", "version", "manager", "place"), each, strict=True)) for each in words]
    steps = [{"step": number, "command": command, "size": each} for number, (command, each) in enumerate(layers, 1)]
    return past_report(contents={"size": size, "packages": listed, "layers": steps, **(contents or {})}, **rest)


def judge(before, after, is_automatic=False, **keys):
    context = Context(None, baseline=Baseline(before, is_automatic=is_automatic), report=lambda _: after)
    return BaselineCheck(**keys).run(context)


def subjects(outcome):
    return [f"{each.code.removeprefix('baseline.')} {each.subject}" for each in outcome.problems]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["a 1.0"], ["a 1.1", "b 1.0"], []),
        (["a 1.10"], ["a 1.9"], ["downgrade a"]),
        (["torch 2.5+cu128"], ["torch 2.5+cpu"], []),
        (["a 1.0"], ["a 1.0 python /venv/lib/python3.12/site-packages"], []),
        (["a 1.0", "b 1.0", "a 1.0 python /tool"], ["b 1.0", "a 1.0 python /tool"], ["removed-package a"]),
        (["a 1.0 uv-cache /cache"], [], []),
        (["a 1.0"], [], ["removed-package a"]),
        (["nvidia-cublas-cu12 12.8"], ["nvidia-cublas 13.0"], []),
        (["cupy-cuda13x 14.0"], ["cupy-cuda12x 13.0"], ["downgrade cupy-cuda13x"]),
        (["boto 2.0"], ["boto3 1.0"], ["removed-package boto"]),
        (["cuda-cudart-12-4 12.4.1-1 dpkg /d"], ["cuda-cudart-12-8 12.8.0-1 dpkg /d"], []),
        (["ssl 1.1.1 dpkg /d", "z 9.0 dpkg /d"], ["ssl 1.1.1a dpkg /d", "z 1:1.0 dpkg /d"], []),
        (["a 1.0 dpkg /d", "b 1.0 dpkg /d"], [], ["not-compared removed_packages"]),
        (["a 1.0 conda /venv", "b 1.0 conda /venv"], ["a 1.0", "b 1.0 conda /venv"], []),
        (["a 1.0 conda /venv", "a 1.0"], ["b 1.0 conda /renamed"], ["removed-package a"]),
        (["libcublas 12.0 conda /venv"], [], ["not-compared removed_packages"]),
    ],
)
def test_packages(before, after, expected):
    assert subjects(judge(report(*before), report(*after))) == expected


def test_packages_of_a_sync_count_and_a_sync_that_failed_has_not_removed_them():
    before = report(facts={"sync": {"installed": {"a": "1.0", "b": "1.0"}}})
    assert subjects(judge(before, report(facts={"sync": {"installed": {"a": "1.0"}}}))) == ["removed-package b"]
    outcome = judge(before, report(failed=["sync"], facts={"sync": {"installed": {}}}))
    assert subjects(outcome) == ["not-compared removed_packages"]


def test_older_report_is_compared_by_what_its_checks_listed():
    older = past_report({"imports": 1}, size=100, facts={"imports": {"installed": {"a": "1.0", "b": "1.0"}}})
    outcome = judge(older, report("a 1.0", subject={"size": 130}))
    assert subjects(outcome) == ["growth image", "removed-package b"]
    assert "the baseline does not list its layers" in outcome.problems[0].found


@pytest.mark.parametrize(
    ("before", "keys", "cause"),
    [
        (past_report(), {}, "has no size"),
        (past_report(size=100, runner={"target": "docker", "storage": "overlayfs"}), {}, "another storage driver"),
        (report(contents={"compressed": True}), {}, "one size is compressed"),
        (report(subject={"id": "sha256:1", "digest": "sha256:1"}), {}, "from the containerd image store"),
        (report(subject={"platform": "linux/arm64"}), {}, "is for linux/arm64"),
        (report(contents={"packages": None}), {"removed_packages": "error"}, "lists no packages"),
        (report(gpus=["H100"], subject={"platform": "linux/amd64"}), {"max_slowdown": "50%"}, "another kind of runner"),
        (
            report(seconds={"other": 1}, subject={"platform": "linux/amd64"}),
            {"max_slowdown": "50%"},
            "passed in both runs",
        ),
    ],
)
def test_what_could_reject_and_was_not_compared_is_skipped_but_cannot_block_a_nightly_job(before, keys, cause):
    after = report(subject={"size": 100, "platform": "linux/amd64"})
    by_hand, nightly = (judge(before, after, is_automatic, **keys) for is_automatic in (False, True))
    assert (by_hand.status, cause in by_hand.summary) == ("skipped", True)
    assert (nightly.status, cause in nightly.summary) == ("warned", True)


def test_target_that_cannot_tell_is_skipped_in_a_nightly_job_too():
    assert judge(report(), report(size=None), is_automatic=True).status == "skipped"
    assert judge(report(), report(size=None), max_growth="ignore").status == "passed"


def test_accepted_growth_does_not_pass_what_was_not_compared():
    outcome = judge(report(contents={"packages": None}), report(size=200), removed_packages="error")
    accepted = Acceptance([Accept(code="baseline.growth", reason="meant")]).applied(outcome)
    assert (outcome.status, accepted.status) == ("failed", "skipped")


def test_growth_goes_to_the_layer_that_grew_whatever_moved_around_it():
    before = report(size=1000, layers=[("ADD base", 500), ("RUN pip install a b==1 c d", 400), ("COPY app", 100)])
    layers = [("ADD base", 500), ("RUN useradd x", 1), ("RUN pip install a b==2 c d", 700), ("COPY app", 100)]
    grown = judge(before, report(size=1301, layers=layers)).facts["grown_layers"]
    assert [(each["step"], each["before"], each["growth"]) for each in grown] == [(3, 400, 300), (2, None, 1)]


@pytest.mark.parametrize(("margin", "most"), [("10%", 1100), ("1.5x", 1500), ("2kB", 3000), ("0", 1000)])
def test_growth_may_reach_its_margin(margin, most):
    statuses = [judge(report(size=1000), report(size=size), max_growth=margin).status for size in (most, most + 1)]
    assert statuses == ["passed", "failed"]


@pytest.mark.parametrize(
    ("was", "now", "margin", "status"),
    [(10, 14, "50%", "passed"), (10, 16, "50%", "failed"), (0.1, 1, "50%", "passed"), (10, 41, "30s", "failed")],
)
def test_slowdown(was, now, margin, status):
    assert judge(report(seconds={"sync": was}), report(seconds={"sync": now}), max_slowdown=margin).status == status


def test_time_is_only_advice_by_default():
    noisy, slow = (judge(report(seconds={"sync": 10}), report(seconds={"sync": now})) for now in (25, 60))
    assert (noisy.status, noisy.hint, slow.status) == ("passed", None, "passed")
    assert "sync 10s → 60s" in slow.hint


def test_warning_is_new_only_if_the_baseline_neither_had_nor_accepted_it():
    def warns(*names, code="a.b", key="problems"):
        problems = [
            {"summary": "s", "code": code, "subject": name, "severity": "warning", "reason": "r"} for name in names
        ]
        return report(checks=[{"id": "c", "kind": "elf", "status": "warned", "summary": "", key: problems}])

    assert subjects(judge(warns("x"), warns("x", "y"))) == ["new-finding a.b:y"]
    assert subjects(judge(warns("x", key="accepted"), warns("x"))) == []
    assert subjects(judge(warns("x", code=None), warns("x"))) == ["not-compared new_findings"]


@pytest.mark.parametrize(
    "keys", [{"max_growth": "10"}, {"max_growth": "0.5x"}, {"max_growth": "-5%"}, {"max_slowdown": "1GB"}]
)
def test_margin_that_could_be_misread_is_refused(keys):
    with pytest.raises(ValidationError, match="is not a margin"):
        BaselineCheck(**keys)


def test_check_that_ignores_everything_is_refused():
    with pytest.raises(ValidationError, match="ignores everything"):
        BaselineCheck(max_growth="ignore", removed_packages="ignore", downgrades="ignore", new_findings="ignore")


@given(st.text("0123456789.%x+- kMGBie²", max_size=8))
def test_any_margin_is_refused_or_allows_no_less_than_before(text):
    try:
        margin = BaselineCheck(max_growth=text).max_growth
    except ValidationError:
        return
    assert allowed(margin, 1000, parse_size) >= 0
