"""Translated patterns against Go's own engine, which container-structure-test runs here on files of the test's."""

import json
import random
import re
import warnings

import pytest

from harness.scenario.re2 import Untranslatable, translate
from tests.scenario.cst.tool import results

TEXTS = ["", "a", "ab\n", "a\nb", "A1_ b", "\u0663é", "É\x0b", "\u212a", "k-]", "a{,2}", "b.*\\", "aab\r\n\n", "^$[&&"]
SYNTAX = r"""
    \d \D \w \W \s \S \b \B \A \z \Z \n \v \. \\ \- \_ \1 \0 \141 \x61 \x{212a} \Q \E \Q.*\E \y .*
    (?i) (?m) (?s) (?U) (?-i) (?i: (?-i: (?ms: (?: (?P<n> (?<m> (?= (?<! (a|b) (^) {2} {1,} {,2} {2,1} {01}
    [a-c] [^a] []a] [^]] [a-] [\d\s] [\W] [^\W\d] [\S] [[:alpha:]] [[:^lower:]] [^[:upper:]] [[:x:]] [a&&b] [[a]
"""
PIECES = [*"aabbAk1é _-.^$|()[]*+?{},&\n", *SYNTAX.split()]


def test_translation_matches_what_go_matches_and_is_refused_where_go_refuses(tmp_path):
    chance = random.Random(1)
    made = ("".join(chance.choices(PIECES, k=chance.randint(1, 5))) for _ in range(4000))
    patterns = list(dict.fromkeys(["", *PIECES, *(f"(?i){piece}" for piece in PIECES), *made]))
    tests = []
    for number, text in enumerate(TEXTS):
        (path := tmp_path / str(number)).write_bytes(text.encode())
        tests.append({"name": "t", "path": str(path), "expectedContents": patterns})
    tests.append({"name": "t", "path": str(tmp_path / "0"), "excludedContents": patterns})
    (config := tmp_path / "tests.json").write_text(json.dumps({"schemaVersion": "2.0.0", "fileContentTests": tests}))
    (metadata := tmp_path / "metadata.json").write_text('{"config": {}}')
    *wanted, unwanted = (set(each["Errors"]) for each in results(config, "--driver", "host", "--force", "--metadata", metadata))  # fmt: skip
    differences, valid = [], 0
    for pattern in patterns:
        go = [f"Expected string '{pattern}' not found in file content string '{text}'" not in errors for text, errors in zip(TEXTS, wanted, strict=True)]  # fmt: skip
        is_valid = go[0] or f"Excluded string '{pattern}' found in file content string ''" not in unwanted
        try:
            with warnings.catch_warnings(action="error"):
                ours = [bool(re.search(translate(pattern), text, re.MULTILINE)) for text in TEXTS]
        except Untranslatable:
            ours = None
        valid += is_valid
        differences += [(pattern, go, ours)] if ours != (go if is_valid else None) else []
    assert differences[:20] == []
    assert 1000 < valid < len(patterns) - 500


@pytest.mark.parametrize(
    ("pattern", "ours"),
    [
        (r"^Python 3\.\d+\n$", r"\APython 3\.[0-9]+\n\Z"),
        (".*a.*|(?m)^b$", "a.*|^b$"),
        ("(?i)gcc (1|2)", "(?i)gcc (1|2)"),
    ],
)
def test_translation_stays_readable(pattern, ours):
    assert translate(pattern) == ours
