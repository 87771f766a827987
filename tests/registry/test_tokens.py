"""Token auth, against a real registry that trusts a small token server."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.registry.auth import parse_challenges
from harness.registry.client import Client, resolve
from harness.registry.errors import Denied
from harness.registry.reference import parse_reference
from harness.release.promotion import promote
from tests.support.evidence import Desk
from tests.support.oci import Repo
from tests.support.tokens import REFRESH_TOKEN, token_registry


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    with token_registry(tmp_path_factory.mktemp("tokens")) as running:
        yield running


@pytest.fixture
def server(both):
    both[1].seen.clear()
    both[1].answer.life = 300
    return both[1]


@pytest.fixture
def repo(both, server, docker_config):
    docker_config(both[0].docker_config())
    return lambda path: Repo(both[0].address, path, server.answer.headers_for(path))


@pytest.mark.parametrize("means", ["password", "identitytoken"])
def test_promotion_mounts_with_a_token_for_both_repositories(repo, both, server, docker_config, tmp_path, means):
    if means == "identitytoken":
        docker_config({"auths": {both[0].address: {"identitytoken": REFRESH_TOKEN}}})
    image, target = repo("team/nightly").image(), repo(f"team/{means}")
    outcome = promote([Desk(tmp_path).report(image, key="ci")], f"{target.name}:stable", apply=True)
    assert (target.pull("stable"), outcome.transfer.mounted) == (image.digest, 2)
    assert len(server.seen) == 3  # the source, the destination and the pair: each token is reused


def test_public_image_needs_no_account_and_a_private_one_says_how_to_sign_in(repo, both, docker_config):
    public, private = repo("public/base").image("a"), repo("team/private").image("a")
    docker_config({})
    assert resolve(parse_reference(f"{public.repository}:a")).digest == public.digest
    with pytest.raises(Denied) as caught:
        resolve(parse_reference(f"{private.repository}:a"))
    assert f"docker login {both[0].address}" in caught.value.fix


def test_ready_made_token_is_sent_as_it_is(repo, both, server, docker_config):
    image = repo("team/ready").image("a")
    docker_config({"auths": {both[0].address: {"registrytoken": server.answer.token([("team/ready", ["pull"])])}}})
    assert (resolve(parse_reference(f"{image.repository}:a")).digest, server.seen) == (image.digest, [])


def test_wrong_password_is_not_tried_again(repo, both, server, docker_config):
    image = repo("team/private").image("a")
    docker_config({"auths": {both[0].address: {"username": "tester", "password": "mistyped"}}})
    with pytest.raises(Denied, match=r"cannot sign in .* wrong password") as caught:
        resolve(parse_reference(f"{image.repository}:a"))
    assert "config.json" in caught.value.fix
    assert len(server.seen) == 1


def test_token_that_grants_less_than_was_asked(repo, tmp_path):
    image, target = repo("team/nightly").image(), repo("frozen/prod")
    arguments = [Desk(tmp_path).report(image)], f"{target.name}:stable"
    assert promote(*arguments).result == "planned"
    with pytest.raises(Denied, match=r"cannot upload .*frozen/prod"):
        promote(*arguments, apply=True)
    assert target.digest("stable") is None


def test_token_is_renewed_when_it_runs_out_and_when_the_registry_says_so(repo, server):
    image = repo("team/slow").image("a")
    server.answer.life = 1e-9
    with closing(Client()) as client:
        repository = client.repository(parse_reference(image.repository))
        repository.manifest("a")
        server.answer.life, server.answer.expired = 300, 1
        assert [repository.manifest("a").digest for _ in range(2)] == [image.digest] * 2
    assert sum("slow" in request.path for request in server.seen) == 3  # a refused upload before it may ask late


def test_challenges_with_commas_in_quotes_and_several_schemes():
    header = 'Basic realm="a, Bearer b", BEARER realm="https://t/x?y=1",Service=r ,scope="repository:a:pull,push"'
    assert parse_challenges(header) == {
        "basic": {"realm": "a, Bearer b"},
        "bearer": {"realm": "https://t/x?y=1", "service": "r", "scope": "repository:a:pull,push"},
    }


@given(st.dictionaries(st.sampled_from(["realm", "service", "scope"]), st.text('ab ,="\\:', max_size=12)))
def test_any_quoted_value_survives(parameters):
    quoted = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in parameters.items()}
    assert parse_challenges("Bearer " + ",".join(f'{n}="{v}"' for n, v in quoted.items())) == {"bearer": parameters}
