"""What is taken for a password or for a secret's name, and what is not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.model.secrets import Secrets, is_secret_name, without_account

DIGEST = "sha256:" + "0123abcd" * 8
USERS = st.sampled_from(["me", "first.last", "me@example.com", "me%40example.com", "robot$ci+1", ""])
PIECES = st.lists(st.sampled_from([*"@/:#?=&+.!$", "%40", "%2F", "xy", "Z", "7"]), max_size=6).map("".join)
PASSWORDS = st.tuples(PIECES, PIECES).map("Pw".join)
HOSTS = st.sampled_from(["example.com", "127.0.0.1:1", "localhost", "index:8443", "[::1]", "123456789012.example.com"])
PATHS = st.sampled_from(["", "/simple", "/repo.git@v1.2", "/@scope/name", f"/app@{DIGEST}"])


@settings(max_examples=300)
@given(USERS, PASSWORDS, HOSTS, PATHS, st.sampled_from(["{}", "A={} B=c@d", "['{}','c@d.org']", '"{0}"', "{0},{0}"]))
def test_account_of_a_url_is_masked_and_nothing_else(user, password, host, path, text):
    if "." in user and "@" not in user:
        password = f"x{password}"  # first.last:7/… is a host and its port
    url = f"https://{user}:{password}@{host}{path}"
    assert Secrets().mask(text.format(url)) == text.format(f"https://***@{host}{path}")


@given(USERS, PASSWORDS, HOSTS, st.sampled_from(["/app", "/app:1", f"/app@{DIGEST}"]))
def test_account_of_a_reference_is_masked_and_nothing_else(user, password, host, path):
    assert without_account(f"{user}:{password}@{host}{path}") == f"***@{host}{path}"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://me:p@ss/word@index/simple", "https://***@index/simple"),
        ("https://me:1234/word@example.com/simple", "https://***@example.com/simple"),
        ("https://me@corp.com:12/word@index/simple", "https://***@index/simple"),
        ("https://a/?client_secret=b --password=c d;Pwd=e", "https://a/?client_secret=*** --password=*** d;Pwd=***"),
        ("MAX_NUM_BATCHED_TOKENS=131072 AUTH_MODE=off", "MAX_NUM_BATCHED_TOKENS=131072 AUTH_MODE=off"),
        ("https://me:it's@example.com", "https://***@example.com"),
        ("https://proxy/https://me:word@example.com", "https://proxy/https://***@example.com"),
        ("HTTP_PROXY=me:p@ss@proxy:3128", "HTTP_PROXY=***@proxy:3128"),
        ("MYSQL_PWD=abc accessKey=abc PWD=/srv OLDPWD=/", "MYSQL_PWD=*** accessKey=*** PWD=/srv OLDPWD=/"),
    ],
)
def test_password_is_masked(text, masked):
    assert Secrets().mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        f"registry:5000/app@{DIGEST}",
        f"registry:5000/app:1@{DIGEST[:19]}",
        f"docker://ubuntu:22.04@{DIGEST}",
        f"https://registry:5000/app@{DIGEST}",
        "https://host:8443/a@b",
        "https://example.com:8443/users/me@example.com",
        "https://[::1]:8443/a@b",
        "https://host:4873/@scope/name",
        "git+https://host/repo@tag",
        "git@example.com:team/repo.git",
        "k8s:admin@cluster:6443",
        "mailto:me@example.com",
        "/home/me@example.com/s.yaml",
    ],
)
def test_what_is_no_secret_stays_readable(text):
    (secrets := Secrets()).add_typed([text, f"A={text}"])
    assert secrets.mask(text) == without_account(text) == text


@pytest.mark.parametrize("piece", ["://", "://a:", "=a:", "a:@", "@", "@a.", "a", ",a", "/ab://x:", "'a"])
def test_a_megabyte_of_one_word_is_read_to_its_end(piece):
    """A pattern that is not linear would never finish."""
    text = f"x://u:{piece * (500_000 // len(piece))}@ https://me:word@example.com"
    assert Secrets().mask(text).endswith(" https://***@example.com")


def test_secrets_names_are_told_from_settings():
    secret = ["MYSQL_PWD", "dbPwd", "accessKey", "secretAccessKey", "ACCESSKEY", "SSHPASS", "ADMIN_PW", "authToken"]
    other = [
        "PWD",
        "OLDPWD",
        "ORIG_PWD",
        "publicKey",
        "cacheKey",
        "MONKEY",
        "bypass",
        "accessKeyFile",
        "MYSQL_PWD_FILE",
    ]
    assert [name for name in (*secret, *other) if is_secret_name(name)] == secret


@pytest.mark.parametrize("value", ["me:hunter22@proxy.example.com", "root:hunter22@tcp(db:3306)/app"])
def test_password_in_a_variable_needs_no_scheme(value):
    secrets = Secrets()
    secrets.add_named({"https_proxy": value})
    assert "hunter22" not in secrets.mask(f"-e https_proxy={value}")


def test_token_before_a_registry_is_masked():
    assert without_account("hunter22@example.com/app:1") == "***@example.com/app:1"
