"""The images of roles and of the benchmark's client, for both kinds of point."""

import pytest

from tests.preflight.sweeps import IMAGE, multi, recipe, single

REPOSITORY = IMAGE.removesuffix(":1")
DIGEST = "@sha256:" + "a" * 64
either_point = pytest.mark.parametrize("point", [single, multi])


@either_point
@pytest.mark.parametrize(
    ("container", "passes"),
    [(IMAGE, True), (IMAGE.replace("/", "#", 1), True), (f"{REPOSITORY}:2", False), ("other:1", False), ("typo", False), ("", False), ([IMAGE], False)],
)  # fmt: skip
def test_role_runs_the_image(sweep, point, container, passes):
    sweep.recipe(recipe(role={"container": container}))
    assert sweep.kinds(point()) == ([] if passes else ["role-container-mismatch"])


def test_role_may_use_an_alias_only_for_a_multi_node_point_whose_clusters_have_it(sweep):
    sweep.recipe(recipe(role={"container": "east-only"}))
    problems = sweep.problems(multi(), multi(runner="anywhere"), single(runner="cluster:east"))
    assert [(each.finding.kind, each.points) for each in problems] == [
        ("role-container-mismatch", (n,)) for n in (1, 2)
    ]
    assert "aliases there: shared" in problems[0].finding.message
    assert "alias" not in problems[1].finding.message


def test_every_wrong_role_is_named(sweep):
    roles = {"prefill": {"container": "a:1"}, "decode": {"container": "a:1"}, "x": {"container": "b:1"}, "y": {"container": None}, "z": None}  # fmt: skip
    sweep.recipe({"model": {"container": IMAGE}, "roles": roles})
    assert [problem.finding.explanation.partition(", but")[0] for problem in sweep.problems(multi())] == [
        "each of roles.decode.container, roles.prefill.container is 'a:1'",
        "roles.x.container is 'b:1'",
    ]


@either_point
@pytest.mark.parametrize(
    ("client", "image", "is_stale"),
    [
        (IMAGE, IMAGE, False),
        (IMAGE.replace("/", "#", 1), IMAGE, False),
        (f"{REPOSITORY}-client:2", IMAGE, False),
        ("mirror.example.com/lab/server:2", IMAGE, False),
        ("/images/server.sqsh", IMAGE, False),
        ("host:5001/a:2", "host:5000/a:1", False),
        ("host:5000/b", "host:5000/a", False),
        (3, IMAGE, False),
        (f"{REPOSITORY}:2", IMAGE, True),
        (REPOSITORY, IMAGE, True),
        (REPOSITORY + DIGEST, IMAGE, True),
        (IMAGE, IMAGE + DIGEST, True),
        ("host:5000#a:2", "host:5000/a:1", True),
        ("host:5000/a:2", "host:5000#a:1", True),
        ("server:2", "server:1", True),
    ],
)
def test_client_is_not_another_version_of_the_image(sweep, point, client, image, is_stale):
    sweep.recipe(recipe(model={"container": image}, benchmark={"container_image": client}, frontend={"container_image": f"{image}0"}))  # fmt: skip
    problems = sweep.problems(point(image=image))
    assert [problem.finding.kind for problem in problems] == ["stale-client"] * is_stale
    assert all(repr(client) in each.finding.message and repr(image) in each.finding.message for each in problems)


def test_client_may_be_an_alias_that_is_named_like_the_repository(sweep):
    sweep.recipe(recipe(model={"container": "shared:1"}, benchmark={"container_image": "shared"}))
    assert sweep.kinds(multi(image="shared:1")) == []
    assert sweep.kinds(single(image="shared:1")) == ["stale-client"]


def test_single_node_point_answers_only_for_the_variant_that_it_matches(sweep):
    stale = {"roles": {"agg": {"container": "a:1"}}, "benchmark": {"container_image": REPOSITORY, "env": {"CONC": 16}}}
    sweep.recipe({"base": recipe(env={"CONC": 8}), "override_good": {}, "override_stale": stale})
    assert sweep.kinds(single()) == []
    assert sweep.kinds(single(conc=16)) == ["role-container-mismatch", "stale-client"]
    assert sweep.kinds(single(conc=4)) == ["no-variant-matches"]
    found = [(problem.finding.kind, problem.finding.variant) for problem in sweep.problems(multi())]
    assert found == [("role-container-mismatch", "override_stale"), ("stale-client", "override_stale")]
