"""`baseline` and --baseline, on real runs. test_baseline_rules.py has the finer rules."""

import json
import shutil

import pytest

import harness as package
from tests.support import releases
from tests.support.sharing import ROOT

STORED = ROOT / "tests/stored"
FILE = "- {id: there, kind: file, path: /etc/passwd}"


def found(run, check_id="baseline"):
    return {(each["code"], each["subject"]): each["severity"] for each in run[check_id]["problems"]}


@pytest.fixture(scope="module")
def yesterday(module_harness, images):
    """An ordinary run, with no scenario."""
    return module_harness.qualify(releases.first(images)).expect(0).out


def test_image_that_grew_and_lost_a_package_is_rejected_and_both_are_named(harness, images, yesterday):
    run = harness.qualify(releases.grown(images), None, "--baseline", yesterday / "report.json").expect(1)
    assert run.failed == ["baseline"]
    assert found(run) == {
        ("baseline.growth", "image"): "error",
        ("baseline.removed-package", "codec"): "warning",
        ("baseline.removed-package", "libibverbs1"): "warning",
        ("baseline.downgrade", "solver"): "warning",
        ("baseline.downgrade", "zlib1g"): "warning",
    }
    said = run.says("baseline")
    assert "(+30.0%), led by step" in said
    assert "> /opt/checkpoint.pt), new" in said
    assert "+3.0 MB in the package solver, was 300." in said
    for view in (run.stdout, *((run.out / name).read_text() for name in ("summary.md", "report.html", "junit.xml"))):
        assert ("checkpoint.pt" in view, "codec" in view) == (True, True)


def test_same_image_passes_in_silence_and_a_scenario_does_not_drop_the_option(harness, images, yesterday):
    run = harness.qualify(releases.first(images), FILE.replace("there", "baseline"), "--baseline", yesterday).expect(0)
    assert run.statuses == {"baseline": "passed", "baseline_": "passed"}
    assert "the same size; of 6 packages, none removed or downgraded; no new warning" in run["baseline_"]["summary"]


def test_keys_set_the_levels_and_it_sees_the_checks_after_it(harness, images, yesterday):
    checks = """
        - {id: baseline, kind: baseline, max_growth: 50%, removed_packages: error, downgrades: ignore, new_findings: error}
        - {id: model, kind: file, path: /model, severity: warning}
        - {id: afterwards, kind: file, path: /etc/passwd, needs: baseline}
    """
    top = "accept: [{code: baseline.removed-package, subject: 'libib*', reason: no InfiniBand}]"
    run = harness.qualify(releases.grown(images), checks, "--baseline", yesterday, top=top).expect(1)
    warning = run["model"]["problems"][0]["code"]
    assert found(run) == {("baseline.removed-package", "codec"): "error", ("baseline.new-finding", f"{warning}:/model"): "error"}  # fmt: skip
    assert run["afterwards"]["summary"] == "needs baseline, which failed"


def test_run_of_any_scenario_names_the_layer_and_says_what_it_lacks(harness, images):
    earlier = harness.qualify(releases.first(images), FILE).expect(0)
    run = harness.qualify(releases.grown(images), FILE, "--baseline", earlier.out).expect(1)
    assert found(run) == {("baseline.growth", "image"): "error", ("baseline.not-compared", "removed_packages"): "warning"}  # fmt: skip
    assert "checkpoint.pt" in run["baseline"]["summary"]


def test_slower_work_is_rejected_only_where_a_margin_is_set(harness, images):
    checks = "- {id: warm-up, kind: command, run: 'sleep $(cat /delay)'}"
    earlier = harness.qualify(images.build(f"FROM {images.base}\nCOPY delay /", {"delay": "0"}), checks).expect(0)
    earlier.report["checks"][0]["work_seconds"] = 0.01  # however busy this machine was
    baseline = harness.write("fast.json", json.dumps(earlier.report))
    checks += "\n- {id: timed, kind: baseline, max_slowdown: 2x}\n- {id: untimed, kind: baseline}"
    slow = images.build(f"FROM {images.base}\nCOPY delay /", {"delay": "1.2"})
    run = harness.qualify(slow, checks, "--baseline", baseline).expect(1)
    assert (run.failed, found(run, "timed")[("baseline.slowdown", "warm-up")]) == (["timed"], "error")


def test_baseline_does_not_complete_a_run_that_proved_nothing(harness, images):
    empty = harness.qualify(images.base).expect(3)
    run = harness.qualify(images.base, None, "--baseline", empty.out).expect(3)
    assert (run["baseline"]["status"], run.report["reason"]) == ("passed", empty.report["reason"])
    run = harness.qualify(images.base, "- {kind: gpu}", "--baseline", empty.out).expect(3)
    assert (run["baseline"]["status"], run.report["reason"]) == ("passed", "nothing was checked")


def test_with_no_baseline_the_run_is_incomplete(harness):
    run = harness.local(f"{FILE}\n- {{id: baseline, kind: baseline}}").expect(3)
    assert (run["baseline"]["status"], run["baseline"]["hint"]) == ("skipped", "give --baseline REPORT")


@pytest.mark.parametrize("name", ["report-1.json", "signed-1.dsse.json"])
def test_report_of_the_first_release_is_read_and_what_cannot_be_compared_is_no_pass(harness, name):
    report = package.qualify(scenario=harness.scenario(FILE), target="local", gpu="off", baseline=STORED / name)
    assert (report.verdict, report.checks[-1].status) == ("incomplete", "skipped")
    assert "`max_growth` not compared" in report.checks[-1].summary


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "cannot be read"),
        ("{", "not valid JSON"),
        ('{"payload": 1}', "not a DSSE envelope"),
        ((STORED / "night-1.json").read_text(), "the record of a nightly run"),
        ({"gate": "lint"}, "a report of lint"),
        ({"checks": [], "reason": "it was killed"}, "checked no image: it was killed"),
        ({"contents": {"size": "large"}}, "contents.size"),
    ],
    ids=range(7),
)
def test_bad_baseline_is_refused_before_anything_runs(harness, change, cause):
    if change:
        stored = json.loads((STORED / "report-1.json").read_text())
        harness.write("old.json", change if isinstance(change, str) else json.dumps({**stored, **change}))
    run = harness.local(FILE, "--baseline", "old.json").expect(2)
    assert ("--baseline old.json" in run.stderr, cause in run.stderr, run.out.exists()) == (True, True, False)


@pytest.mark.parametrize("named", ["out", "out/report.json", "out/report.dsse.json"])
def test_baseline_in_the_output_folder_is_refused_and_its_run_stays_whole(harness, named):
    line = ["qualify", "--target", "local", "--scenario", scenario := harness.scenario(FILE), "--out", "out"]
    harness.run(*line).expect(0)
    out = harness.folder / "out"
    shutil.copy(STORED / "signed-1.dsse.json", out / "report.dsse.json")
    before = {path: path.read_bytes() for path in out.glob("*.*")}
    assert "which this command needs" in harness.run(*line, "--baseline", named).expect(2).stderr
    with pytest.raises(package.InputError, match="which this command needs"):
        package.qualify(scenario=scenario, target="local", out=out, baseline=harness.folder / named)
    assert {path: path.read_bytes() for path in out.glob("*.*")} == before
