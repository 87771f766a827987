"""The way back is in the registry, and nowhere else."""

import random

import pytest

from harness.model.errors import HarnessError
from harness.registry.connection import Settings
from harness.release.promotion import promote
from harness.release.rollback import roll_back
from harness.release.tag import record_name
from tests.support.fronts import Answer, front


@pytest.fixture
def ship(desk, source, target):
    def ship(tag="stable"):
        promote([desk.report(image := source.image())], f"{target.name}:{tag}", apply=True)
        return image

    return ship


def test_rollback_goes_back_one_promotion_each_time(harness, target, ship, production):
    first = target.index([target.image()], "stable")
    second, third = ship(), ship()
    command = ["promote", "--rollback", "--to", f"{target.name}:stable"]
    before = production.snapshot()
    assert second.digest in harness.run(*command).expect(0).stdout
    assert production.snapshot() == before
    assert "rolled-back" in harness.run(*command, "--current", third.digest, "--apply").expect(0).stdout
    assert target.pull("stable") == second.digest
    assert roll_back(f"{target.name}:stable", apply=True, current=third.digest).refusals[0].rule == "current"
    assert roll_back(f"{target.name}:stable", apply=True).digest == target.pull("stable") == first.digest
    assert "nothing is recorded" in roll_back(f"{target.name}:stable", apply=True).refusals[0].summary
    assert target.digest("stable") == first.digest


def test_promoting_again_does_not_make_an_image_its_own_predecessor(desk, target, ship):
    first, second = ship(), ship()
    assert promote([desk.report(second)], f"{target.name}:stable", apply=True).result == "unchanged"
    assert roll_back(f"{target.name}:stable", apply=True).digest == first.digest


def test_longest_tags_keep_their_records_apart(target, ship):
    tags = ["t" * 127 + end for end in "ab"]
    firsts = [ship(tag) for tag in tags]
    assert len({record_name(tag, firsts[0].digest) for tag in tags}) == 2
    ship(tags[0])
    assert roll_back(f"{target.name}:{tags[0]}", apply=True).digest == firsts[0].digest


@pytest.mark.parametrize("trouble", ["does not exist", "nothing is recorded", "is immutable", "no longer whole"])
def test_rollback_that_is_refused_changes_nothing(desk, target, ship, production, trouble):
    first, _ = ship(), ship()
    if trouble == "nothing is recorded":
        target.image("stable")
    if trouble == "no longer whole":
        assert target.call("DELETE", f"blobs/{first.body['layers'][0]['digest']}").status_code == 202
    before = production.snapshot()
    policy = desk.policy("immutable: stable" if trouble == "is immutable" else "")
    outcome = roll_back(f"{target.name}:{'typo' if trouble == 'does not exist' else 'stable'}", policy, apply=True)
    assert (outcome.exit_code, [trouble in each.summary for each in outcome.refusals]) == (1, [True])
    assert production.snapshot() == before


class Tagged:
    """One tag, and images that are known by a letter."""

    def __init__(self, desk, target):
        self.desk, self.target, self.to = desk, target, f"{target.name}:stable"
        self.images, self._reports = {}, {}

    def image(self, letter):
        if letter not in self.images:
            self.images[letter] = self.target.image()
            self._reports[letter] = self.desk.report(self.images[letter])
        return self.images[letter]

    def letter(self, digest):
        return next(letter for letter, image in self.images.items() if image.digest == digest)

    def do(self, steps, to=None, **options):
        """A capital is a promotion, and < a rollback. A small letter is a promotion as rollback-v1 alone recorded it."""
        for step in steps:
            if step == "<":
                roll_back(to or self.to, apply=True, **options)
            elif step.isupper():
                self.image(step)
                assert promote([self._reports[step]], to or self.to, apply=True, **options).exit_code == 0
            else:
                new = self.image(step.upper())
                if old := self.target.digest("stable"):
                    self._tag(self.images[self.letter(old)], f"rollback-v1-stable-{new.digest[7:23]}")
                self._tag(new, "stable")

    def _tag(self, image, tag):
        self.target.manifest(image.body["mediaType"], tag, config=image.body["config"], layers=image.body["layers"])

    def way_back(self):
        way = ""
        while len(way) < 40 and (outcome := roll_back(self.to, apply=True)).result == "rolled-back":
            assert self.target.digest("stable") == outcome.digest
            way += self.letter(outcome.digest)
        assert [each.rule for each in outcome.refusals] == ["rollback"]
        return way


@pytest.fixture
def tagged(desk, source):
    """In the registry with no password, whose hashing would be most of the time."""
    return Tagged(desk, source)


@pytest.mark.parametrize(
    ("steps", "way_back"),
    [
        ("ABCB", "CBA"),
        ("ABA", "BA"),
        ("ABABAB", "ABABA"),
        ("ABCB<<D", "BA"),
        ("ABC<<CB", "CA"),
        ("ABCDEFGHIJKLMNOPQR<S", "QPONMLKJIHGFEDCBA"),
        ("ab", "A"),
        ("aba", "BA"),
        ("abcb", "CB"),  # the second b overwrote the record of a
        ("abcB", "CBA"),
        ("abc<DB", "DBA"),
        ("abcbDC", "DBCB"),
        ("ABCBde", "DBCBA"),
    ],
)
def test_each_rollback_undoes_one_promotion_until_none_is_left(tagged, steps, way_back):
    tagged.do(steps)
    assert tagged.way_back() == way_back


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_behaves_as_a_stack_wherever_a_command_dies(tagged, staging, seed):
    chance, stack, writes_left = random.Random(seed), [], [0]

    def die(request):
        writes_left[0] -= request.is_a("PUT", "/manifests/") and "/manifests/sha256:" not in request.path
        return Answer(503) if writes_left[0] < 0 else None

    with front(staging, die) as server:
        for step in chance.choices("ABC<<", k=30):
            writes_left[0] = chance.choice([0, 1, 2, 3, 9, 9, 9, 9])
            try:
                tagged.do(step, f"{server.address}/{tagged.target.path}:stable", settings=Settings(retries=0))
            except HarnessError:
                assert writes_left[0] < 0
            else:
                stack = (stack[:-1] or stack) if step == "<" else stack if stack[-1:] == [step] else [*stack, step]
            plan = roll_back(tagged.to)
            assert [tagged.letter(digest) for digest in (plan.digest, plan.previous) if digest] == stack[-2:]
    assert tagged.way_back() == "".join(reversed(stack[:-1]))


def test_every_image_on_the_way_back_keeps_a_tag(tagged):
    tagged.do("ABCBACA")
    named = {tagged.target.digest(tag) for tag in tagged.target.tags()}
    assert {image.digest for image in tagged.images.values()} <= named


def test_tag_that_is_made_anew_does_not_inherit_a_record(tagged):
    tagged.target.image(record_name("stable", tagged.image("A").digest))
    tagged.do("AB")
    assert tagged.way_back() == "A"


def test_listed_image_that_was_deleted_is_refused(tagged):
    tagged.do("ABCB<<")
    assert tagged.target.call("DELETE", f"manifests/{tagged.image('A').digest}").status_code == 202
    assert "no longer whole" in roll_back(tagged.to, apply=True).refusals[0].summary


def test_damaged_list_is_named(tagged):
    tagged.do("ABA")
    tagged.target.image("rollback-v2-list-stable")
    with pytest.raises(HarnessError, match="rollback-v2-list-stable is not a list of promotions"):
        roll_back(tagged.to, apply=True)
