"""Rules for filesystems and mixtures that the tests cannot mount."""

import pytest

from harness.checks.uv.sync.linking import decide
from harness.checks.uv.sync.measurement import Measured, Shares
from harness.checks.uv.sync.waste import Waste

FELL_BACK = ["Failed to hardlink files; falling back to full copy."]


def measured(filesystem="ext4", reborn=None, **sizes):
    mount = {"id": 1, "device": "8:1", "root": "/", "point": "/", "type": filesystem} if filesystem else None
    return Measured(
        shares={kind: {"files": 1, "bytes": sizes.get(kind, 0)} for kind in Shares.model_fields},
        symlink_bytes=0,
        cache_growth=0,
        older_bytes=sizes.get("hardlinked", 0),
        reborn_bytes=reborn,
        metacopy=False,
        cache_mount=mount,
        venv_mount=mount,
        installed={},
        verified=None,
    )


@pytest.mark.parametrize(
    ("facts", "link", "written"),
    [
        (measured(hardlinked=70, copied=30), "copy", 30),
        (measured("btrfs", cloned=95, copied=5), "clone", 5),
        (measured("overlay", reborn=20, hardlinked=100), "copy-up", 20),
        (measured("zfs", hardlinked=100), "hardlink", 0),
        (measured("zfs", copied=100), None, None),
        (measured("fuse.fuse-overlayfs", hardlinked=100), None, None),
        (measured(None, hardlinked=100), None, None),
        (measured(elsewhere=100), None, None),
    ],
)
def test_link_is_claimed_only_for_nearly_all_bytes_and_only_when_seen(facts, link, written):
    found = decide(facts, is_fresh=False)
    assert (found.link, found.bytes_written, bool(found.unknown_because)) == (link, written, link is None)


@pytest.mark.parametrize(
    ("facts", "warnings", "expected", "most", "fix"),
    [
        (measured(symlinked=9), [], ["hardlink"], None, "UV_LINK_MODE=hardlink"),
        (measured(hardlinked=9), [], ["symlink"], None, "UV_LINK_MODE=symlink"),
        (measured(hardlinked=9), [], ["clone"], None, "XFS or btrfs"),
        (measured(copied=9), [], ["hardlink"], None, "UV_LINK_MODE=hardlink"),
        (measured(copied=9), FELL_BACK, ["hardlink"], None, "COPY --chown"),
        (measured(hardlinked=9, generated=5), [], [], 4, "compile_bytecode"),
    ],
)
def test_each_cause_has_its_own_fix(facts, warnings, expected, most, fix):
    (problem,) = Waste(decide(facts, True), facts, "/cache", None, warnings).problems(expected, most)
    assert fix in problem.fix
