"""The readers behind `credentials` and `entrypoint`, on text as it is found in images."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.checks.files.credentials import places, signs
from harness.checks.workload.entrypoint import words
from harness.model.image import ImageConfig
from tests.gallery.parts import GITHUB_TOKEN, HF_TOKEN, LOOKS_SECRET, OPAQUE, PASSWORD, SECRETS


def in_env(setting):
    name, _, value = setting.partition("=")
    return list(places.in_config(ImageConfig("", "/", {name: value}, {}, (), (), (), "")))


def in_file(path, text):
    """As the probe would hand it over."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if re.search(signs.SIEVE, line)]
    return list(places.in_files({path: lines} if re.search(places.FILES, path) else {}))


def certainty(leaks):
    assert not any(secret in f"{leak} {leak.sign.what}" for leak in leaks for secret in SECRETS)
    return [leak.sign.is_certain for leak in leaks]


@pytest.mark.parametrize(
    "setting",
    [
        *LOOKS_SECRET.split(),
        "NVARCH=x86_64",
        "NVIDIA_GPGKEY_SUM=d0664fbbdb8c32356d45de36c5984617217b2d0bef41b93ccecd326ba3b80c87",
        "EOS_TOKEN=<|im_end|>",
        "AWS_WEB_IDENTITY_TOKEN_FILE=/var/run/token",
        "LANGFUSE_PUBLIC_API_KEY=pk1a2b3c4d5e6f7a8b9c0d",
        "DB_SECRET=arn:aws:secretsmanager:eu-west-1:1:secret:db-a1b2c3d4e5f6a7b8c9",
        "WANDB_API_KEY=your-key-here",
        "UV_INDEX_PRIVATE_PASSWORD=${PASSWORD}",
        "GIT_URL=git+ssh://git@github.com/o/r@0123456789abcdef0123456789abcdef01234567",
        "PIP_INDEX_URL=https://__token__:${TOKEN}@pypi.example.com",
        f"SENTRY_DSN=https://{OPAQUE}@o1.ingest.sentry.io/2",
        "MODEL=hf_transformers_checkpoint_converter",
    ],
)
def test_variable_that_only_looks_secret_is_no_finding(setting):
    assert in_env(setting) == []
    assert list(places.in_history([f"/bin/sh -c #(nop)  ENV {setting} NEXT=something"], ())) == []


@pytest.mark.parametrize(
    ("setting", "is_certain"),
    [
        (f"ANY_NAME={HF_TOKEN}", True),
        (f"WANDB_API_KEY={OPAQUE}", True),
        (f"UV_INDEX=private=https://ci:{PASSWORD}@pypi.example.com/simple", True),
        (f"PGPASSWORD={PASSWORD}", False),
        ("K8S_SECRET=trainer-secrets-v2", False),
        ("DATABASE_URL=postgres://postgres:postgres@db/app", False),
        (f"EXTRA_ARGS=--api-key {OPAQUE}", True),
    ],
)
def test_variable_fails_only_where_its_value_is_plainly_a_secret(setting, is_certain):
    assert certainty(in_env(setting)) == [is_certain]


@pytest.mark.parametrize(
    ("command", "found"),
    [
        (f"RUN |2 A=1 GH={GITHUB_TOKEN} /bin/sh -c make # buildkit", [True]),
        (f"/bin/sh -c curl -fsS -H 'Authorization: Bearer {OPAQUE}' https://example.com", [True]),
        (f"/bin/sh -c curl -u ci:{PASSWORD} https://example.com", [False]),
        (f"/bin/sh -c echo 'machine h login ci password {PASSWORD}' > ~/.netrc", [False]),
        ("COPY id_rsa /root/.ssh/id_rsa # buildkit", [False]),
        ("RUN /bin/sh -c HF_TOKEN=$(cat /run/secrets/hf) fetch --token $HF_TOKEN # buildkit", []),
        ('/bin/sh -c adduser --disabled-password --gecos "" app && useradd -u 1000:1000 sky', []),
        ("/bin/sh -c adduser --disabled-password trainer && docker login --password-stdin", []),
        ("/bin/sh -c echo 'PermitRootLogin yes' && echo 'app ALL=(ALL) NOPASSWD: /usr/bin/apt' >> /etc/sudoers", []),
        ("/bin/sh -c echo 'app ALL=(ALL) NOPASSWD: SETENV:ALL' >> /etc/sudoers", []),
        ('/bin/sh -c gpg --batch --recv-keys "$GPG_KEY"', []),
    ],
)
def test_build_history(command, found):
    assert certainty(list(places.in_history([command], ()))) == found


@pytest.mark.parametrize(
    ("path", "text", "found"),
    [
        ("/root/.pypirc", f"[pypi]\r\nusername = ci\r\npassword = {PASSWORD}\r\n", [True]),
        ("/root/.pypirc", f"password: {PASSWORD}", [True]),
        ("/root/.docker/config.json", f'{{"auths":{{"h":{{"auth":"{OPAQUE}"}}}}}}', [True]),
        ("/root/.docker/config.json", '{"auths": {}, "credsStore": "secretservice"}', []),
        ("/root/.aws/credentials", f"aws_secret_access_key = {OPAQUE}", [True]),
        ("/root/.npmrc", f"//registry.example.com/:_authToken={OPAQUE}", [True]),
        ("/root/.cache/huggingface/token", HF_TOKEN, [True]),
        ("/root/.ssh/id_ed25519", "-----BEGIN OPENSSH " + "PRIVATE KEY-----", [True]),
        ("/root/.netrc", "default login anonymous password user@example.com", []),
        ("/root/.netrc", f"machine h login ci password\n  {PASSWORD}", [True]),
        ("/app/.env", f'export API_TOKEN="{OPAQUE}"', [True]),
        ("/app/.env.example", f"API_TOKEN={OPAQUE}", []),
        ("/app/uv.lock", f'name = "tokenizers"\nhash = "sha256:{OPAQUE * 2}"', []),
        ("/app/pyproject.toml", f'itsdangerous-secret = "{OPAQUE}"\nauthors = [{{email = "a@example.com"}}]', []),
        ("/etc/pip.conf", f"# index-url = https://ci:{PASSWORD}@example.com", [False]),
        ("/etc/pip.conf", f"index-url = https://ci:x1@{PASSWORD}/y@example.com", [True]),
    ],
)
def test_file(path, text, found):
    assert certainty(in_file(path, text)) == found


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("exec /start.sh --port 80", ["/start.sh", "--port", "80"]),
        ("MODE=a python train.py $ARGS && done", ["python", "train.py"]),
        ("./run.sh>log", ["./run.sh"]),
        ("cd /app && ./run.sh", []),
        (". /venv/bin/activate; serve", []),
        ("PATH=/x serve", []),
        ("$HOME/run.sh", []),
        ("optional || true", []),
        ("[ -f x ] && run", []),
        ("run 'unclosed", []),
    ],
)
def test_shell_form_is_followed_only_as_far_as_it_is_plain(text, command):
    assert list(words.first_command(text)) == command


@pytest.mark.parametrize(
    ("argv", "inner"),
    [("tini -g -- /a b", "/a b"), ("/bin/dumb-init /a -- b", "/a -- b"), ("env A=1 a", "a"), ("env -i a", ""), ("tini -v a", ""), ("gosu app a", "")],
)  # fmt: skip
def test_wrappers(argv, inner):
    assert list(words.wrapped(argv.split())) == inner.split()


PIECES = ["://", "@", ":", "=", " ", '"', "'", "\\", "\n", "TOKEN", "password ", "--token ", "hf_", "a1b2c3d4", "$", "-c", "sh", "env"]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_text_is_read_without_a_fault(pieces):
    text = "".join(pieces)
    for leak in (*places.in_history([text], ()), *in_file("/root/.netrc", text), *in_env(f"A={text}")):
        assert leak.sign.value in text
    argv = [*pieces, text]
    assert len(words.wrapped(argv)) < len(argv)
    assert {words.script_of(argv), words.shell_text(argv)} <= {None, *argv}
    assert all(words.first_command(text))
