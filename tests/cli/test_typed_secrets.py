"""A secret that is typed into the wrong place is not echoed."""

import pytest

REFERENCE = "me@example.com:hunter2/p@hunter2@127.0.0.1:1/app:1"
PEM = "-----BEGIN PRIVATE KEY-----\nhunter2hunter2\n-----END PRIVATE KEY-----"
LOCAL = ["qualify", "--target", "local"]


@pytest.mark.parametrize(
    "line",
    [
        ["qualify", "--image", REFERENCE],
        ["qualify", "--image", f"me:hunter2{'x' * 300}@127.0.0.1:1/app"],
        ["qualify", "--image", f"https://{REFERENCE}"],
        ["qualify", "--image", REFERENCE, "--image", "A"],
        ["qualify", "--gpu", REFERENCE],
        ["qualify", REFERENCE],
        [REFERENCE],
        ["qualify", f"--sign-key={PEM}", "--sign-key", "none.pem"],
        ["init", "--image", REFERENCE],
        ["prewarm", "--image", "a", "--context", REFERENCE],
        ["promote", "--rollback", "--json", "--to", REFERENCE],
        ["promote", "--rollback", "--json", "--to", "a:b", "--plain-http", REFERENCE],
        ["nightly", "--plan", "plan.yaml"],
        [*LOCAL, "--set", "hunter2"],
        [*LOCAL, "--set", "A:hunter2"],
        [*LOCAL, "--set", "A:hunter2=="],
        [*LOCAL, "--set", "hunter2=="],
        [*LOCAL, "--set", "TOKEN", "hunter2"],
        [*LOCAL, "--set", "TOKEN=my", "long", "hunter2"],
        [*LOCAL, "--set", "https://me:hunter2=@example.com/"],
        [*LOCAL, "--set", "dbPassword=hunter2"],
    ],
    ids=lambda line: " ".join(line)[:70],
)
def test_error_does_not_quote_it(harness, line):
    harness.write("harness.yaml", "version: 1\nvars: {dbPassword: /a}\nchecks: [{kind: file, path: '${dbPassword}'}]")
    harness.write("plan.yaml", f"version: 1\nimages: [{{image: '{REFERENCE}', promote: {{to: '{REFERENCE}'}}}}]")
    run = harness.run(*line).expect(2)
    assert "***" in run.stderr
    assert "hunter2" not in run.everything()


def test_password_of_a_url_is_masked_when_it_is_printed_alone(harness):
    checks = "- {kind: command, run: 'env; echo hunter2/p@hunter2 hunter2-decoded!; false'}"
    env = {"INDEX": f"https://{REFERENCE}", "PROXY": "http://me:hunter2-decoded%21@proxy", "MYSQL_PWD": "hunter2b"}
    run = harness.local(checks, env=env).expect(1)
    assert "hunter2" not in run.everything()
    assert "INDEX=https://***@127.0.0.1:1/app:1" in run.everything()
