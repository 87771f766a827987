from hypothesis import given
from hypothesis import strategies as st

from harness.probe.files import mounts

NAMES = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1).map("/".__add__)


def as_the_kernel_writes(name):
    return "".join(f"\\{ord(letter):03o}" if letter in " \t\n\r\v\f\\" else letter for letter in name)


@given(NAMES, NAMES, st.lists(st.sampled_from(["shared:1", "master:2", "unbindable"]), max_size=3))
def test_any_name_survives_the_kernels_escapes(root, point, tags):
    fields = ["36 35 98:0", as_the_kernel_writes(root), as_the_kernel_writes(point), "rw", *tags, "- ext4 /dev/a sync"]
    (mount,) = mounts.parse(" ".join(fields) + "\n")
    assert (mount.id, mount.root, mount.point, mount.type, mount.options) == (36, root, point, "ext4", "rw,sync")


@given(st.text())
def test_other_text_is_left_out(text):
    assert [mount.id for mount in mounts.parse(f"x{text.replace(chr(10), '')}\n1 0 0:1 / / rw - tmpfs  rw\n")] == [1]


def test_deepest_and_then_latest_mount_covers_a_path():
    points = ["/", "/data", "/data/cache", "/data"]
    table = mounts.parse("".join(f"{n} 0 8:1 / {point} rw - ext4 /dev/a rw\n" for n, point in enumerate(points)))
    assert [mounts.covering(path, table).id for path in ("/database", "/data", "/data/cache/x")] == [0, 3, 2]


def test_mount_is_found_through_a_symlink_and_for_a_path_not_yet_made(tmp_path):
    (tmp_path / "link").symlink_to("/proc")
    assert mounts.mount_of(str(tmp_path / "link/no/such")).type == "proc"
    assert mounts.mount_of(str(tmp_path / "new")).id == mounts.mount_of(str(tmp_path)).id
