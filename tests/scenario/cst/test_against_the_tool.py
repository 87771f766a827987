"""A converted file ends as the real container-structure-test says, test by test."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.scenario.cst.convert import convert
from tests.scenario.cst.tool import results

FILES = [Path(__file__).with_name(name) for name in ("variables.yaml", "tests.yaml")]
WORKING = r"""
    RUN mkdir -p /opt/app/bin /usr/share/doc/a /usr/share/doc/libgnutls30 && cd /opt/app && mkdir -m 1777 tmp \
     && printf '#!/bin/sh\necho tool 1.2\n' > bin/tool && chmod 4755 bin/tool && echo MIT > LICENSE \
     && printf 'first\nnumpy 2\n' > lock.txt && chown 1000 lock.txt && ln -s $PWD/lock.txt absolute \
     && ln -s lock.txt relative && ln -s nowhere dangling && mkfifo pipe && cd /usr/share/doc \
     && echo GPL > a/copyright && echo AGPL > libgnutls30/copyright && ln -s libgnutls30 link
    ENV APP=/opt/app PYTHON=3.10
    LABEL version=1.2
    EXPOSE 8080 53/udp
    VOLUME /data
    WORKDIR /opt/app
    ENTRYPOINT ["false"]
    USER 1000
"""
# It has no Python either, so it is checked through the engine and not through the probe.
BROKEN = r"""
    RUN rm /usr/bin/python3* && printf '#!/bin/sh\necho tool 2; echo Warning >&2\n' > bin/tool && chmod 755 tmp \
     && chown 1000 bin/tool && chmod 750 bin/tool && echo 'debug 1' > lock.txt && chown 0:5 lock.txt && ln -s x .git \
     && echo 'the wtfpl' > LICENSE && mkdir /usr/share/doc/bare
    USER 1000:1000
"""


@pytest.fixture(scope="module")
def working(images):
    return images.derive(WORKING, parent=images.base)


@pytest.fixture(scope="module")
def broken(images, working):
    return images.derive(BROKEN, parent=working)


def compared(harness, image, *configs, **env):
    """The tool's name for each test, with whether it passed there and here."""
    more = [word for config in configs[1:] for word in ("--config", config)]
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(
            results, configs[0], *more, "--image", image, cwd=harness.folder, env={**os.environ, **env}
        )
        for config in configs:
            harness.write(f"from-{config.name}", harness.run("init", "--from-cst", config).expect(0).stdout.encode())
        harness.write("harness.yaml", f"version: 1\nextends: {[f'from-{config.name}' for config in configs]}")
        run = harness.run("qualify", "--image", image, env=env)
    assert set(run.statuses.values()) <= {"passed", "failed"}, run.stdout + run.stderr
    assert len(theirs.result()) == len(run.statuses), theirs.result()
    pairs = zip(theirs.result(), run.statuses.values(), strict=True)
    return [(test["Name"].rpartition(": ")[2], test["Pass"], status == "passed") for test, status in pairs]


@pytest.mark.parametrize("which", ["working", "broken"])
def test_every_test_ends_the_same(request, harness, engine, which):
    outcomes = compared(harness, request.getfixturevalue(which), *FILES)
    words = [name.split(",")[0].split() if "," in name else ["pass", "fail"] for name, _, _ in outcomes]
    expected = [each[which == "broken"] == "pass" for each in words]
    assert outcomes == [(name, passes, passes) for (name, _, _), passes in zip(outcomes, expected, strict=True)]
    assert len(outcomes) == 20


def test_schema_1_ends_the_same(harness, working):
    files = [
        {"name": "passes: the owner is not judged", "path": "/opt/app/lock.txt", "shouldExist": True},
        {"name": "passes: isDirectory is not judged", "path": "/opt/app/lock.txt", "shouldExist": True, "isDirectory": True},
        {"name": "fails: must be absent", "path": "/opt/app/LICENSE"},
    ]  # fmt: skip
    as_json = harness.write("old.json", json.dumps({"schemaVersion": "1.0.0", "fileExistenceTests": files}))
    outcomes = compared(harness, working, Path(__file__).with_name("schema-1.yaml"), as_json)
    assert [each[1:] for each in outcomes] == [(passes, passes) for passes in [True] * 3 + [False, True, True, False, False, True, True, False]]  # fmt: skip


WRONG_METADATA = [
    "envVars: [{key: PYTHON, value: 3.1}]",
    "envVars: [{key: APP, value: app}]",
    "envVars: [{key: ABSENT, value: '', isRegex: true}]",
    "envVars: [{key: APP, value: ^/srv, isRegex: true}, {key: APP, value: /opt/app}]",
    "unboundEnvVars: [{key: APP}]",
    "labels: [{key: version, value: '1.'}]",
    "exposedPorts: [808]",
    "unexposedPorts: [53]",
    "volumes: [/opt]",
    "unmountedVolumes: [/data]",
    "entrypoint: []",
    "cmd: ['']",
    "workdir: /opt",
    "user: root",
]


def test_each_key_of_the_metadata_can_fail(harness, working):
    configs = [harness.write(f"{n}.yaml", f"schemaVersion: 2.0.0\nmetadataTest: {{{keys}}}") for n, keys in enumerate(WRONG_METADATA)]  # fmt: skip
    theirs = results(configs[0], *(f"--config={config}" for config in configs[1:]), "--image", working)
    checks = (convert(config, None).partition("checks:")[2].replace("metadata", config.stem) for config in configs)
    assert [(test["Name"], test["Pass"]) for test in theirs] == [("Metadata Test", False)] * len(configs)
    assert harness.qualify(working, "".join(checks)).expect(1).failed == [config.stem for config in configs]


def test_json_has_no_defaults_and_run_options_apply(harness, working):
    harness.write("shared/seen", "mounted")
    harness.write("vars.env", "FROM_FILE='a b'")
    script = "id -u; cat /mnt/seen; printenv FROM_FILE PASSED_ON; touch /mnt/x"
    tests = {
        "SchemaVersion": "2.0.0",
        "containerRunOptions": {"user": "0", "envFile": "vars.env", "envVars": ["PASSED_ON"], "bindMounts": [f"{harness.folder}/shared:/mnt:ro"]},
        "commandTests": [{"NAME": "options \U0001f433", "command": "sh", "args": ["-c", script], "exitCode": 1, "expectedOutput": ["^0\nmounteda b\nfrom the host\n$"]}],
        "fileExistenceTests": [
            {"name": "owned by root", "path": "/opt/app/LICENSE", "shouldExist": True},
            {"name": "not owned by root", "path": "/opt/app/lock.txt", "shouldExist": True},
            {"name": "must be absent", "path": "/opt/app/LICENSE"},
        ],
    }  # fmt: skip
    config = harness.write("tests.json", json.dumps(tests, indent="\t").encode())
    outcomes = compared(harness, working, config, PASSED_ON="from the host")
    assert [each[1:] for each in outcomes] == [(True, True)] * 2 + [(False, False)] * 2


def test_its_traps_are_not_copied(harness, working):
    tests = """
        schemaVersion: 2.0.0
        commandTests: [{name: failing setup, setup: [["false"]], command: "true"}]
        fileContentTests: [{name: relative link, path: /opt/app/relative, expectedContents: [numpy]}]
        fileExistenceTests: [{name: fifo, path: /opt/app/pipe, shouldExist: false}]
    """
    outcomes = compared(harness, working, harness.write("traps.yaml", tests))
    assert outcomes == [("failing setup", True, False), ("relative link", False, True), ("fifo", True, False)]
