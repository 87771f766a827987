"""Lint's work grows in line with the Dockerfile. Steps are counted; benchmarks/lint_growth.py has the times."""

import random
import re
import sys

import pytest

from harness.lint.listing import Listing
from tests.support.dockerfiles import SHAPES

SIZE = 30
COUNTED = re.compile(r"/harness/(lint|shell)/")


def lines_run(work):
    count, before = 0, sys.gettrace()

    def step(frame, event, argument):
        nonlocal count
        count += 1
        return step

    sys.settrace(lambda frame, event, argument: step if COUNTED.search(frame.f_code.co_filename) else None)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("name", SHAPES)
def test_later_lines_cost_no_more_than_earlier_ones(tmp_path, name):
    one, two, three = (lines_run(SHAPES[name].lint(tmp_path, SIZE * times)) for times in (1, 2, 3))
    assert 0 < three - two <= 1.05 * (two - one)


@pytest.mark.parametrize("seed", range(20))
def test_listing_is_a_dict_to_which_every_change_was_applied(seed):
    changes = [
        (lambda bits: bits | 1, "set 1"),
        (lambda bits: bits & ~1, "clear 1"),
        (lambda bits: bits & ~2, "clear 2"),
        (lambda bits: bits ^ (bits & 1) << 1, None),
    ]
    chance, first = random.Random(seed), {"a": 0, "b": 3}
    versions = [(Listing(lambda: first), first)]
    for _ in range(200):
        listing, plain = chance.choice(versions[-3:])  # stages branch
        if chance.random() < 0.3:
            entry = {chance.choice("abcd"): chance.choice([None, 0, 1, 2, 3])}
            listing, plain = listing.updated(entry), {k: v for k, v in (plain | entry).items() if v is not None}
        else:
            change, kind = chance.choices(changes, [4, 4, 4, 1])[0]
            listing, plain = listing.changed(change, kind), {name: change(bits) for name, bits in plain.items()}
        versions.append((listing, plain))
    for listing, plain in chance.sample(versions, len(versions)):
        assert (dict(listing), len(listing), bool(listing)) == (plain, len(plain), bool(plain))
