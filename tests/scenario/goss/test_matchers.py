"""Converted matchers against goss's rules, written out here the plain way."""

import random
import re
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.checks.patterns import search
from harness.scenario.goss.matchers import Unconvertible, bounds, members, of_stream
from harness.scenario.re2 import Untranslatable, translate
from tests.scenario.cst.test_patterns import PIECES, TEXTS


def lines_of(text):
    """As Go's bufio.Scanner has them."""
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def holds(matcher, text):
    return all(bool(search(each.text, text, 60)) == each.is_wanted for each in of_stream(matcher))


def test_a_regex_matches_only_what_it_matches_in_some_line():
    """The whole-text translation is the reference, since it is tested against Go's own engine."""
    chance, tried = random.Random(2), 0
    texts = [text for text in (*TEXTS, "\n", "a\n\nb\n", "a \n b") if "\r" not in text]
    for pattern in (*PIECES, *("".join(chance.choices(PIECES, k=chance.randint(2, 4))) for _ in range(1500))):
        try:
            whole = re.compile(translate(pattern), re.MULTILINE)
        except Untranslatable:
            continue
        with warnings.catch_warnings(action="error"):
            by_line = re.compile(translate(pattern, by_line=True), re.MULTILINE)
        for text in texts:
            assert bool(by_line.search(text)) == any(map(whole.search, lines_of(text))), (pattern, text)
        tried += 1
    assert tried > 600


@pytest.mark.parametrize(
    ("pattern", "text", "result"),
    [
        ("a.c+", "abcc", False),
        ("a.c+", "x a.c+ y", True),
        ("!bad", "good\nbad\n", False),
        ("!bad", "", True),
        (r"\!bad", "bad", True),  # goss drops every leading \, / and !
        ("/usr/bin", "usr/bin", True),
        ("/usr/./", "usr/x", True),
        ("/^b$/", "a\r\nb\r\n", True),
        (r"/a\sb/", "a\nb", False),
        ("/a[^x]b/", "a\nb", False),
        ("!/^$/", "a\n", True),
        ("/.*/", "", False),
        ("", "", True),
        ("!", "\n", False),
        ("/(?i)^ok/", "x\nOK", True),
    ],
)
def test_patterns_of_a_list(pattern, text, result):
    assert holds([pattern], text) == result


WORDS = st.text("ab.\n", max_size=2)
MATCHERS = st.recursive(
    st.one_of(
        WORDS,
        *(
            st.fixed_dictionaries({name: WORDS})
            for name in ("equal", "have-prefix", "have-suffix", "contain-substring")
        ),
        st.fixed_dictionaries({"match-regexp": st.sampled_from(["^a", "b$", "(?i)A.", "a|b"])}),
        st.fixed_dictionaries({"contain-element": st.text("ab", max_size=2)}),
        st.fixed_dictionaries({"have-patterns": st.lists(st.sampled_from(["a", "!b", "ab"]), max_size=2)}),
    ),
    lambda inner: st.one_of(
        st.fixed_dictionaries({"not": inner}),
        *(st.fixed_dictionaries({name: st.lists(inner, max_size=3)}) for name in ("and", "or")),
    ),
    max_leaves=6,
)


def in_goss(matcher, text):
    ((name, value),) = (matcher if isinstance(matcher, dict) else {"equal": matcher}).items()
    return {
        "equal": lambda: text == value,
        "have-prefix": lambda: text.startswith(value),
        "have-suffix": lambda: text.endswith(value),
        "contain-substring": lambda: value in text,
        "match-regexp": lambda: bool(re.search(value.replace("$", r"\Z"), text)),
        "contain-element": lambda: value in text.split("\n"),
        "have-patterns": lambda: all((each.lstrip("!") in text) != each.startswith("!") for each in value),
        "not": lambda: not in_goss(value, text),
        "and": lambda: all(in_goss(each, text) for each in value),
        "or": lambda: any(in_goss(each, text) for each in value),
    }[name]()


@given(MATCHERS, st.lists(st.text("ab.\n", max_size=4), min_size=5, max_size=5))
def test_matchers_hold_of_the_whole_text(matcher, texts):
    assert [holds(matcher, text) for text in texts] == [in_goss(matcher, text) for text in texts]


def test_numbers_and_lists():
    assert bounds({"and": [{"gt": "1"}, {"le": "9"}, {"lt": "9"}]}) == (2, 8)
    assert bounds("0") == (0, 0)
    assert members({"and": [["a"], {"not": {"contain-element": "b"}}, {"consist-of": ["a"]}]}) == (["a"], ["b"], ["a"])
    with pytest.raises(Unconvertible):  # it holds if either is absent
        members({"not": ["a", "b"]})
