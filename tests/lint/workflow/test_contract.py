import os
import re
import subprocess
from textwrap import dedent, indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.lint.workflow.contract import findings
from harness.model.errors import InputError


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    path = tmp_path_factory.mktemp("workflow") / "ci.yml"

    def run(text, **options):
        path.write_text(dedent(text))
        return findings(path, **options)

    return run


def job(body, runs_on="[self-hosted, gpu]", top=""):
    return f"{top}\njobs:\n  test:\n    runs-on: {runs_on}\n{indent(dedent(body), '    ')}\n"


def script(text):
    return job(f"steps:\n  - run: |\n{indent(text, ' ' * 6)}\n  - run: uv sync")


def statuses(found):
    return [finding.status for finding in found]


SPELLINGS = [
    "export UV_CACHE_DIR=@",
    'export A=1 UV_CACHE_DIR="@"',
    'export "UV_CACHE_DIR=@"',
    "UV_CACHE_DIR=@; export UV_CACHE_DIR",
    "declare -x UV_CACHE_DIR=@",
    "UV_CACHE_DIR=@ uv sync",
    "sudo -E env UV_CACHE_DIR=@ uv sync",
    "cd x && \\\n  export NRL_UV_CACHE_DIR=@ # it's here",
    'echo "UV_CACHE_DIR=@" >> "$GITHUB_ENV"',
    "echo UV_CACHE_DIR=@>>${GITHUB_ENV}",
    'echo "UV_CACHE_DIR=@" >> ${{ github.env }}',
    '>> $GITHUB_ENV echo "UV_CACHE_DIR=@"',
    'echo "UV_CACHE_DIR=@" | tee -a "$GITHUB_ENV"',
    'tee -a "$GITHUB_ENV" <<< "UV_CACHE_DIR=@"',
    "printf '%s=%s\\n' A b UV_CACHE_DIR \"@\" >> $GITHUB_ENV",
    '{\n  echo A=b\n  echo "UV_CACHE_DIR=@"\n} >> "$GITHUB_ENV"',
    '(echo A=b; echo "UV_CACHE_DIR=@") >> "$GITHUB_ENV"',
    'cat >> "$GITHUB_ENV" <<EOF\nA=it\'s\nUV_CACHE_DIR=@\nEOF',
    'cat <<EOF | tee -a "$GITHUB_ENV"\nUV_CACHE_DIR=@\nEOF',
    'echo "UV_CACHE_DIR<<END" >> $GITHUB_ENV\necho "@" >> $GITHUB_ENV\necho END >> $GITHUB_ENV',
    'base=@\nfolder="${base}/a"\necho "UV_CACHE_DIR=$folder" >> $GITHUB_ENV',
    'if [ -d /x ]; then\n  export UV_CACHE_DIR="@"\nfi',
    "case $X in\n  a) export UV_CACHE_DIR=@ ;;\nesac",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_way_to_set_the_variable_is_judged(check, spelling):
    [working] = check(script(spelling.replace("@", "$RUNNER_WORKSPACE/uv")))
    assert (working.status, "${RUNNER_WORKSPACE}/uv" in working.summary) == ("passed", True)
    text = script(spelling.replace("@", "/mnt/uv"))
    [broken] = check(text)
    assert (broken.status, "/mnt/uv" in broken.found, f"line {broken.line}" in broken.fix) == ("failed", True, True)
    assert "UV_CACHE_DIR" in text.split("\n")[broken.line - 1]


@pytest.mark.parametrize(
    ("value", "status", "says"),
    [
        ("${{ runner.workspace }}/uv", "passed", ""),
        ("'${{ github.workspace }}/uv'", "passed", ""),
        ("${{ format('{0}/uv', github.workspace) }}", "passed", ""),
        ("$RUNNER_WORKSPACE/uv-${{ hashFiles('a/uv.lock') }}-$(id -u)", "passed", ""),
        ("$GITHUB_WORKSPACE/../uv", "passed", ""),
        ('$(dirname "$GITHUB_WORKSPACE")/uv', "passed", ""),
        ("${RUNNER_WORKSPACE:-/tmp}/uv", "passed", ""),
        ("$GITHUB_WORKSPACE/../../uv", "failed", "`..`"),
        ("$RUNNER_WORKSPACE/a/../../uv", "failed", "`..`"),
        ("${RUNNER_WORKSPACE}-uv", "failed", "not within"),
        ("/mnt/$RUNNER_WORKSPACE", "failed", "not within"),
        ("~/.cache/uv", "warned", "default cache"),
        ("~/wheels", "failed", "not within"),
        ("${{ runner.temp }}/uv", "failed", "not within"),
        ("${{ env.GITHUB_WORKSPACE }}/uv", "failed", "not within"),
        ("${OTHER:-/tmp/uv}", "failed", "not within"),
        ("${{ vars.FAST && '/nvme' || runner.workspace }}/uv", "failed", "not within"),
        ("$RUNNER_WORKSPACE_2/uv", "failed", "has not set"),
        ("'$RUNNER_WORKSPACE/uv'", "failed", "literal $"),
        ("${{ vars.CACHE }}/uv", "warned", "only a run"),
        ("$(./choose-cache)", "warned", "only a run"),
    ],
)
def test_value_is_judged_by_where_it_leads(check, value, status, says):
    [finding] = check(script(f"export UV_CACHE_DIR={value}"))
    assert (finding.status, says in finding.summary) == (status, True)


@pytest.mark.parametrize(
    ("runs_on", "matrix", "status"),
    [
        ("self-hosted", "{}", "failed"),
        ("h100-8gpu", "{}", "failed"),
        ("[ubuntu-22.04, self-hosted]", "{}", "failed"),
        ("{group: gpus}", "{}", "failed"),
        ("{group: gpus, labels: [h100]}", "{}", "failed"),
        ("{group: large, labels: ubuntu-24.04-16core}", "{}", "passed"),
        ("ubuntu-latest", "{}", "passed"),
        ("${{ matrix.os }}", "{os: [ubuntu-24.04-arm, macos-14]}", "passed"),
        ("ubuntu-${{ matrix.v }}", "{v: [22.04, latest]}", "passed"),
        ("${{ matrix.os }}", "{os: [ubuntu-latest, [self-hosted, gpu]]}", "failed"),
        ("${{ matrix.os }}", "{os: [ubuntu-latest, gpu], exclude: [{os: gpu}]}", "passed"),
        ("${{ matrix.os }}", "{os: [ubuntu-latest], include: [{os: gpu}]}", "failed"),
        ("${{ matrix.on.label }}", "{on: [{label: gpu}]}", "failed"),
        ("${{ github.ref == 'main' && fromJSON('[\"self-hosted\"]') || 'ubuntu-latest' }}", "{}", "failed"),
        ("${{ matrix.os }}", "${{ fromJSON(needs.plan.outputs.matrix) }}", "warned"),
        ("${{ inputs.runner }}", "{}", "warned"),
    ],
)
def test_only_self_hosted_runners_are_held(check, runs_on, matrix, status):
    body = f"strategy:\n  matrix: {matrix}\nenv: {{UV_CACHE_DIR: /tmp/uv}}\nsteps: [{{run: uv sync}}]"
    assert statuses(check(job(body, runs_on))) == [status]


WORKING, BROKEN = "env: {UV_CACHE_DIR: '${{ github.workspace }}/uv'}", "env: {UV_CACHE_DIR: /tmp/uv}"
REPAIR = "run: echo UV_CACHE_DIR=$RUNNER_WORKSPACE/uv >> $GITHUB_ENV"


@pytest.mark.parametrize(
    ("top", "body", "expected"),
    [
        (BROKEN, "steps:\n- run: uv sync", ["failed"]),
        (BROKEN, f"{WORKING}\nsteps:\n- run: uv sync", ["passed"]),
        (WORKING, f"steps:\n- run: uv sync\n- run: uv sync\n  {BROKEN}", ["passed", "failed"]),
        (BROKEN, f"steps:\n- uses: actions/checkout@v4\n- {REPAIR}\n- run: uv sync", ["passed"]),
        (BROKEN, f"steps:\n- run: uv sync\n- {REPAIR}", ["failed", "passed"]),
        (BROKEN, f"steps:\n- {REPAIR}\n  if: vars.X\n- run: uv sync", ["failed", "passed"]),
        (BROKEN, f"steps:\n- {REPAIR}\n  if: runner.environment == 'self-hosted'\n- run: uv sync", ["passed"]),
        (BROKEN, "steps:\n- run: export UV_CACHE_DIR=$RUNNER_WORKSPACE/uv\n- run: uv sync", ["failed", "passed"]),
        ("env: {BASE: /mnt}", "steps:\n- run: uv sync\n  env: {UV_CACHE_DIR: '${{ env.BASE }}/uv'}", ["failed"]),
        ("env: {BASE: /mnt}", "steps:\n- run: echo BASE=$RUNNER_WORKSPACE >> $GITHUB_ENV\n- run: export UV_CACHE_DIR=$BASE/uv", ["passed"]),
        ("env: {BASE: /mnt}", "steps:\n- run: echo BASE=$RUNNER_WORKSPACE >> $GITHUB_ENV; export UV_CACHE_DIR=$BASE/uv", ["failed"]),
        ("env: {UV_CACHE_DIR: $RUNNER_WORKSPACE/uv}", "steps:\n- run: uv sync", ["failed"]),
        ("env: {UV_CACHE_DIR: '${{ runner.workspace }}/uv'}", "steps:\n- run: uv sync", ["warned"]),
        ("", f"container:\n  image: x\n  {BROKEN}\nsteps:\n- run: uv sync", ["failed"]),
        ("", "steps:\n- uses: astral-sh/setup-uv@v6\n  with: {cache-local-path: /tmp/uv}", ["failed"]),
        (BROKEN, "steps:\n- run: (export UV_CACHE_DIR=$RUNNER_WORKSPACE/uv); uv sync", ["failed", "passed"]),
        ("", "steps:\n- run: bash -c 'export UV_CACHE_DIR=/x; uv sync'", ["warned"]),
        ("", "steps:\n- run: . ./env.sh; export UV_CACHE_DIR=$BASE/uv", ["warned"]),
        ("", "steps:\n- run: $env:UV_CACHE_DIR = 'C:/uv'\n  shell: pwsh", ["warned"]),
        ("", "steps:\n- run: python -c 'print(\"UV_CACHE_DIR=/x\")' >> $GITHUB_ENV", ["warned"]),
    ],
)  # fmt: skip
def test_value_in_force_is_the_one_judged(check, top, body, expected):
    assert statuses(check(job(body, top=top))) == expected


def test_matrix_pairs_each_runner_with_its_own_cache(check):
    body = """
    strategy:
      matrix:
        include: [{os: ubuntu-latest, cache: /tmp/uv}, {os: gpu, cache: 'CACHE'}]
    env: {UV_CACHE_DIR: '${{ matrix.cache }}'}
    """
    assert statuses(check(job(body.replace("'CACHE'", "'${{ github.workspace }}/uv'"), "${{ matrix.os }}"))) == [
        "passed"
    ]
    assert statuses(check(job(body.replace("'CACHE'", "/mnt/uv"), "${{ matrix.os }}"))) == ["failed"]


@pytest.mark.parametrize("env", ["{}", "{UV_LINK_MODE: copy}"])
@pytest.mark.parametrize(("roots", "status"), [([], "warned"), (["HOME"], "passed")])
def test_default_cache_has_one_verdict_whether_named_or_not(check, env, roots, status):
    for first in ("true", 'echo "UV_CACHE_DIR=$HOME/.cache/uv" >> $GITHUB_ENV', "export UV_CACHE_DIR=~/.cache/uv/"):
        assert statuses(check(job(f"env: {env}\nsteps:\n- run: {first}\n- run: uv sync"), roots=roots)) == [status]


@pytest.mark.parametrize(
    "steps",
    [
        "- run: uv --version",
        "- run: uv sync --no-cache",
        "- run: UV_NO_CACHE=1 uv sync",
        "- run: XDG_CACHE_HOME=$RUNNER_WORKSPACE/c uv sync",
        "- uses: ./.github/actions/prepare\n- run: uv sync",
    ],
)
def test_default_cache_that_is_not_seen_in_use_is_not_warned_of(check, steps):
    assert statuses(check(job(f"steps:\n{steps}"))) == ["passed"]


def mended(text, fix):
    """Does what the fix says, and no more."""
    lines, command = text.split("\n"), fix.partition(": ")[2]
    if changed := re.match(r"change the (export|assignment|write) on line (\d+) to", fix):
        old = {"export": r"export .*", "assignment": r"\w+=\S+", "write": r"echo .*"}[changed[1]]
        lines[int(changed[2]) - 1] = re.sub(old, command, lines[int(changed[2]) - 1], count=1)
        return "\n".join(lines)
    if removed := re.match(r"remove (\S+) from line (\d+), and", fix):
        assert removed[1] in lines.pop(int(removed[2]) - 1)
    assert "begin each self-hosted job with a bash step" in fix
    return "\n".join(lines).replace("steps:", f"steps:\n    - shell: bash\n      run: {command}")


def steps(*runs):
    return job("steps:\n" + "".join(f"- run: |\n{indent(run, ' ' * 4)}\n" for run in runs))


SYNC = "steps:\n- run: uv sync"
FAULTS = {
    "an export after a sound write": steps(REPAIR[5:], "export UV_CACHE_DIR=/mnt/uv\nuv sync"),
    "an assignment": steps(REPAIR[5:], "UV_CACHE_DIR=/mnt/uv uv sync"),
    "a later write": steps(REPAIR[5:], "echo UV_CACHE_DIR=/mnt/uv >> $GITHUB_ENV", "uv sync"),
    "single quotes": steps("echo 'UV_CACHE_DIR=$RUNNER_WORKSPACE/uv' >> $GITHUB_ENV", "uv sync"),
    "dots": steps("export UV_CACHE_DIR=$RUNNER_WORKSPACE/../uv\nuv sync"),
    "an unset variable": steps("export UV_CACHE_DIR=$BASE/uv\nuv sync"),
    "a value that only a run can tell": steps("export UV_CACHE_DIR=$(./pick)\nuv sync"),
    "a loop": steps("for UV_CACHE_DIR in /a /b; do true; done\nuv sync"),
    "the default, named": steps("export UV_CACHE_DIR=~/.cache/uv\nuv sync"),
    "the default": job(SYNC),
    "the workflow's env": job(SYNC, top=BROKEN),
    "the job's env": job(f"{BROKEN}\n{SYNC}"),
    "the container's env": job(f"container:\n  image: x\n  {BROKEN}\n{SYNC}"),
    "the step's env": job(f"{SYNC}\n  {BROKEN}"),
    "a literal $": job(f"{SYNC}\n  env: {{UV_CACHE_DIR: $RUNNER_WORKSPACE/uv}}"),
    "the runner context": job(SYNC, top="env: {UV_CACHE_DIR: '${{ runner.workspace }}/uv'}"),
    "setup-uv": job("steps:\n- uses: astral-sh/setup-uv@v6\n  with: {cache-local-path: /tmp/uv}\n- run: uv sync"),
    "another shell": job("steps:\n- shell: pwsh\n  run: |\n    $env:UV_CACHE_DIR = 'C:/uv'\n    uv sync"),
    "an unknown runner": job(f"{BROKEN}\n{SYNC}", "${{ inputs.runner }}"),
    "two jobs": job(SYNC, top=BROKEN) + job(SYNC).replace("jobs:\n  test", "  other"),
}


@pytest.mark.parametrize("roots", [[], ["RUNNER_TEMP"], ["/nvme/"]], ids=str)
@pytest.mark.parametrize("text", FAULTS.values(), ids=FAULTS)
def test_applying_a_fix_clears_its_finding(check, text, roots):
    found = [finding for finding in check(text, roots=roots) if finding.status != "passed"]
    assert found
    for finding in reversed(found):
        text = mended(text, finding.fix)
    assert set(statuses(check(text, roots=roots))) == {"passed"}, text


@pytest.mark.parametrize("name", ["HF_HOME", "*UV_CACHE_DIR"])
def test_applying_the_fix_for_a_variable_that_is_never_set_clears_it(check, name):
    [finding] = check(steps("make"), names=[name])
    assert (finding.status, statuses(check(mended(steps("make"), finding.fix), names=[name]))) == ("failed", ["passed"])


def test_mentions_are_not_settings(check):
    text = '# export UV_CACHE_DIR=/a\necho "UV_CACHE_DIR=/b"\ndocker run -e UV_CACHE_DIR=/c x\ncat > f <<E\nUV_CACHE_DIR=/d\nE'
    [finding] = check(script(text).replace("uv sync", "make"))
    assert (finding.status, finding.summary) == ("passed", "no job on a self-hosted runner sets *UV_CACHE_DIR")


@pytest.mark.parametrize("root", ["RUNNER_TEMP", "$RUNNER_TEMP", "${RUNNER_TEMP}/", "${{ runner.temp }}"])
def test_names_and_roots_replace_the_defaults(check, root):
    text = script(
        "export HF_HOME=$RUNNER_TEMP/hf\nexport PIP_CACHE=/mnt/a/pip\nexport NPM_CACHE=/mnt/ab UV_CACHE_DIR=/x"
    )
    found = check(text, names=["HF_HOME", "*_CACHE", "TORCH_HOME"], roots=[root, "/mnt/a"])
    assert statuses(found) == ["passed", "passed", "failed", "failed"]
    assert found[-1].summary == "no variable matches TORCH_HOME"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("jobs: [", "not valid YAML"), ("name: x", "no `jobs`"), ("jobs: !!python/object/apply:os.system [id]", "tag")],
)
def test_unreadable_workflow_is_bad_input(check, text, cause):
    with pytest.raises(InputError, match=cause):
        check(text)


def test_value_that_doubles_on_each_line_is_given_up_on(check):
    assert statuses(check(script("A=/x\n" + "A=$A$A\n" * 200 + "export UV_CACHE_DIR=$A"))) == ["warned"]


def test_workflow_that_multiplies_out_is_refused(check, monkeypatch):
    monkeypatch.setattr("harness.lint.workflow.scope.MOST_STEPS", 50_000)
    axes = ", ".join(f"{name}: [1, 2, 3, 4]" for name in "abcd")
    body = f"strategy: {{matrix: {{{axes}}}}}\nsteps:\n- run: {'true; ' * 500}"
    assert statuses(check(job(body))) == ["passed"]
    with pytest.raises(InputError, match="too large"):
        check(job(body + "".join(f"${{{{ matrix.{name} }}}}" for name in "abcd")))


_PIECES = [
    "$RUNNER_WORKSPACE",
    '"${GITHUB_WORKSPACE}"',
    "'$HOME'",
    "/..",
    "/a",
    "/.",
    "-b",
    '"$(dirname "$B")"',
    "${B:-/c}",
]


@given(st.lists(st.sampled_from(_PIECES[:2]), min_size=1, max_size=1), st.lists(st.sampled_from(_PIECES), max_size=4))
def test_verdict_agrees_with_a_real_shell(check, head, tail):
    text = f"B=$GITHUB_WORKSPACE/b\nexport UV_CACHE_DIR={''.join(head + tail)}"
    env = {"RUNNER_WORKSPACE": "/work/repo", "GITHUB_WORKSPACE": "/work/repo/repo"}
    real = subprocess.check_output(["/bin/sh", "-c", f'{text}\necho "$UV_CACHE_DIR"'], env=env, text=True).strip()
    if statuses(check(script(text))) == ["passed"]:
        assert (os.path.normpath(real) + "/").startswith("/work/repo/")


_SHELL = [*"(){}'\"`\\\n;|&<>$ #", "<<E", "${{", "}}", "$(", "${A:-", "export UV_CACHE_DIR=", "echo ", "printf ", "if ", "fi", ">>$GITHUB_ENV", "for ", "cat ", "format(", "env.A"]  # fmt: skip


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_SHELL), max_size=16))
def test_any_script_gets_a_finding(check, pieces):
    found = check(script("true\n" + "".join(pieces)))
    assert found
    assert "\0" not in "".join(finding.summary + finding.found for finding in found)
