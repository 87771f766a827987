"""`harness init --image`."""

from tests.support.images import PROJECT

ODD = "/opt/it's: ${odd} #1"


def test_scenario_passes_as_written_and_holds_no_secret(harness, images):
    lines = f"""
        RUN mv {PROJECT} "{ODD.replace("$", chr(92) + "$")}"
        ENV VIRTUAL_ENV=/venvs/s3cret-value DB_PASSWORD=s3cret-value
    """
    text = harness.run("init", "--image", images.derive(lines)).expect(0).stdout
    assert "s3cret" not in text
    assert len(text.splitlines()) < 50
    assert "# A frozen sync works" in text
    harness.write("harness.yaml", text)
    run = harness.run("qualify").expect(0)
    assert {"config", "lock", "sync", "imports", "elf"} <= set(run.statuses)
    assert (run["sync"]["facts"]["project"], run["sync"]["facts"]["extras"]) == (ODD, ["cuda"])
    assert harness.run("qualify", "--image", images.base, "--only", "config").expect(1).failed == ["config"]


def test_image_with_nothing_to_prove_says_so(harness, images):
    run = harness.run("init", "--image", images.base).expect(0)
    assert "nothing to prove" in run.stderr
    harness.write("harness.yaml", run.stdout)
    harness.run("qualify").expect(0)


def test_missing_image_writes_nothing(harness, engine):
    run = harness.run("init", "--image", "sha256:" + "0" * 64).expect(2)
    assert (run.stdout, "no such image" in run.stderr) == ("", True)
