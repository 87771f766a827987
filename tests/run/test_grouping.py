from hypothesis import given
from hypothesis import strategies as st

from harness.checks.uv.sync.check import UvSyncCheck
from harness.checks.workload.command import CommandCheck
from harness.run.grouping import by_container


@st.composite
def scenarios(draw, with_needs):
    checks = []
    for number in range(draw(st.integers(1, 10))):
        syncs = [check.id for check in checks if check.kind == "uv-sync"]
        needs = (
            draw(st.sets(st.sampled_from([check.id for check in checks]), max_size=2)) if with_needs and checks else ()
        )
        own = {"id": f"c{number}", "needs": sorted(needs)}
        if (where := draw(st.sampled_from(["sync", None, *syncs]))) == "sync":
            checks.append(UvSyncCheck.model_validate({**own, "project": "/p"}))
        else:
            checks.append(CommandCheck.model_validate({**own, "run": "true", "venv_from": where}))
    return checks


def container(check):
    return check.venv_source or (check.id if check.wants_own_container else "shared")


@given(scenarios(with_needs=True))
def test_grouping_keeps_every_need_and_the_order_within_a_container(checks):
    ordered = by_container(checks)
    assert sorted(ordered, key=container) == sorted(checks, key=container)
    for place, check in enumerate(ordered):
        assert set(check.all_needs) <= {earlier.id for earlier in ordered[:place]}


@given(scenarios(with_needs=False))
def test_grouping_never_returns_to_a_container_unless_needs_force_it(checks):
    visits = [container(check) for check in by_container(checks)]
    assert visits == sorted(visits, key=visits.index)
