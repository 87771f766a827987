import json
import os
import subprocess

import pytest

from harness.preflight.tree import MULTI_NODE, RUNNERS, SINGLE_NODE
from tests.preflight.sweeps import multi, recipe, single


@pytest.fixture
def run(harness, sweep):
    def run(matrix, *options, stdout=subprocess.PIPE):
        done = subprocess.run(
            [*harness.command, "preflight", "--root", sweep.root, "--problems", "problems.json", *options],
            input=matrix if isinstance(matrix, bytes) else json.dumps(matrix).encode(),
            cwd=harness.folder, env=harness.env, stdout=stdout, stderr=subprocess.PIPE, timeout=120,
        )  # fmt: skip
        assert b"Traceback" not in done.stderr
        assert b"a bug in harness" not in done.stderr
        path = harness.folder / "problems.json"
        return done, json.loads(path.read_text()) if path.exists() else None

    return run


def test_working_matrix_passes_through_byte_for_byte(run, sweep):
    sweep.recipe(recipe())
    matrix = (
        b"\xef\xbb\xbf " + json.dumps([single(), multi(), "é"], indent=3, ensure_ascii=False).encode() + b"\r\n\r\n"
    )
    done, problems = run(matrix)
    assert (done.returncode, done.stdout, done.stderr, problems) == (0, matrix, b"", [])


def test_problems_are_listed_once_with_their_points(run, sweep):
    sweep.recipe(recipe())
    stale = multi(image="lab/new:2", **{"exp-name": "big"})
    matrix = {
        "single_node": {"short": [single(), {"image": "no recipe"}, single(srt_recipe=f"{SINGLE_NODE}/no.yaml", run_eval=True)]},
        "notes": ["ignored"],
        "multi_node": [stale, stale, {**stale, "eval-only": True, "run-eval": True}],
    }  # fmt: skip
    done, problems = run(matrix)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.decode().splitlines() == [
        "srt-slurm recipe preflight found 2 problem(s) affecting 3 point(s):",
        f"  srt-recipe={SINGLE_NODE}/no.yaml: {SINGLE_NODE}/no.yaml does not exist",
        "    - <unnamed> on <no runner> | eval",
        f"  {problems[1]['message']}",
        "    - big on cluster:east",
        "    - big on cluster:east | eval-only",
    ]
    assert [(problem["kind"], problem["recipe"], problem["points"]) for problem in problems] == [
        ("missing-recipe", f"{SINGLE_NODE}/no.yaml", [2]),
        ("container-mismatch", f"{MULTI_NODE}/r.yaml", [3, 4, 5]),
    ]


def test_index_in_a_flat_list_is_the_position(sweep):
    assert sweep.problems("note", {}, single())[0].points == (2,)


@pytest.mark.parametrize(
    ("matrix", "says"),
    [(b"", "empty"), (b"loading...\n[]", "line 1, column 1"), (b'"[]"', "single JSON value"), (b"[NaN]", "NaN"), (b"```json\n[]", "Markdown"), (b"[1,]", "comma"), (b'["\xe9"]', "UTF-8"), (b"[" * 99_999, "nested")],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_input_that_is_not_a_matrix_exits_2(run, matrix, says):
    done, _ = run(matrix)
    assert (done.returncode, done.stdout, says in done.stderr.decode()) == (2, b"", True)


def test_unqualified_image_stops_a_matrix_that_binds(run, sweep):
    done, problems = run([single(), multi(framework="tilert")], "--qualified", sweep.recipe(recipe()).root / "configs")
    assert (done.returncode, done.stdout) == (1, b"")
    assert [(problem["kind"], problem["points"]) for problem in problems] == [("unqualified-image", [0, 1])]


def test_matrix_that_cannot_be_passed_on_is_not_a_pass(run):
    with open("/dev/full", "wb") as full:
        assert run([], stdout=full)[0].returncode == 2


def test_hostile_tree_runs_nothing_and_leaks_nothing(run, sweep, tmp_path):
    marker, outside = tmp_path / "ran", tmp_path / "outside.yaml"
    outside.write_text("model: {container: outside-text}")
    for module in ("yaml.py", "sitecustomize.py", "srtctl/__init__.py", f"{MULTI_NODE}/module.py"):
        sweep.write(module, f"open('{marker}', 'w')")
    sweep.recipe(f"a: !!python/object/apply:builtins.open ['{marker}', w]", "tag.yaml")
    sweep.recipe("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "bomb.yaml")
    folder = sweep.root / MULTI_NODE
    (folder / "link.yaml").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    (sweep.root / SINGLE_NODE).rename(tmp_path / "moved")
    (sweep.root / SINGLE_NODE).symlink_to(tmp_path / "moved")
    os.mkfifo(folder / "pipe.yaml")
    expected = {
        "module.py": "bad-recipe", "tag.yaml": "bad-recipe", "bomb.yaml": "bad-recipe", "pipe.yaml": "missing-recipe",
        "../../../../outside.yaml": "bad-path", "link.yaml": "bad-path", "loop/../link.yaml": "bad-path", "a\0": "bad-path",
    }  # fmt: skip
    points = [multi(f"CONFIG_FILE=recipes/{name}", **{"exp-name": "a\n::error::\x1b[2J"}) for name in expected]
    done, problems = run([*points, single(srt_recipe=str(outside)), single(srt_recipe=f"{SINGLE_NODE}/tag.yaml")])
    assert [problem["kind"] for problem in problems] == [*expected.values(), "bad-path", "bad-path"]
    assert not marker.exists()
    assert not any(text in done.stderr for text in (b"outside-text", b"\n::error", b"\x1b"))

    (sweep.root / RUNNERS).unlink()
    (sweep.root / RUNNERS).symlink_to(outside)
    done, _ = run([multi()])
    assert (done.returncode, b"leads outside" in done.stderr) == (2, True)


def test_link_within_the_recipes_is_followed(sweep):
    (sweep.recipe(recipe()).root / MULTI_NODE / "latest.yaml").symlink_to("r.yaml")
    assert sweep.kinds(multi("CONFIG_FILE=recipes/latest.yaml"), multi("CONFIG_FILE=recipes/a/../r.yaml")) == []
