"""`size`, and what every report says of the image's contents."""

import gzip
import hashlib
import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from harness.checks.size.commands import shown
from harness.checks.size.inventory import of_dpkg
from harness.image import waste
from harness.image.saved import waste_in_archive
from harness.model.errors import HarnessError
from tests.support import releases
from tests.support.layers import layer
from tests.support.wheels import tar

TOKEN = "hf_" + "aB3dE" * 7


@pytest.fixture(scope="module")
def wasteful(module_harness, images):
    """It hides 4 MB by removal and 2 MB by chown. The file with two names is still there."""
    dockerfile = f"""
        FROM {releases.first(images)}
        ARG MIRROR="two words"
        RUN put() {{ mkdir -p $(dirname $1) && head -c ${{2}}000000 /dev/zero > $1; }} && put /w/download.tar 3 && put /w/model/weights 2 && put /w/cache/old 1 && put /w/linked 4 && ln /w/linked /w/twin
        RUN : {TOKEN} --password open5esame && rm -r /w/download.tar /w/linked /w/cache
        RUN chown -R 7 /w/model
    """
    checks = """
        - {id: over, kind: size, max: 10MB, max_layers: 2, max_wasted: 5MB}
        - {id: within, kind: size, max: 1GB, max_layers: 6}
    """
    image = images.build(dockerfile)
    return module_harness.qualify(image, checks).expect(1), images.client.api.inspect_image(image)


def test_each_limit_is_a_finding_that_names_the_cause(wasteful):
    run, _ = wasteful
    found = {problem["code"]: problem["found"] for problem in run["over"]["problems"]}
    assert list(found) == ["size.too-large", "size.too-many-layers", "size.wasted"]
    assert "10.0 MB in step" in found["size.too-large"]
    assert "in the package solver 2.0" in found["size.too-large"]
    removed, chowned = found["size.wasted"].splitlines()
    assert removed.startswith("4.0 MB in 2 files, such as /w/download.tar: written by step")
    assert (chowned.startswith("2.0 MB in 1 file"), chowned.endswith("(RUN chown -R 7 /w/model)")) == (True, True)
    assert run["over"]["facts"]["wasted"] == 6_000_000


def test_sizes_are_the_engines_and_layers_are_read_only_for_waste(wasteful):
    run, inspected = wasteful
    facts = run["within"]["facts"]
    assert (run["within"]["status"], "wasted" in facts) == ("passed", False)
    assert facts["layer_count"] == len(inspected["RootFS"]["Layers"])
    is_compressed = inspected["Id"] != run.report["subject"]["config_digest"]  # by the containerd image store
    assert facts["size"] > inspected["Size"] if is_compressed else facts["size"] == inspected["Size"]
    assert sum(each["size"] for each in facts["layers"]) == facts["size"]
    by_name = {each["name"]: each for each in run.report["contents"]["packages"]}
    assert (by_name["solver"]["size"] // 1000, by_name["solver"]["place"]) == (300, releases.SITE)
    assert (by_name["zlib1g"]["size"], by_name["zlib1g"]["manager"]) == (102_400, "dpkg")


def test_no_output_shows_a_secret_or_an_argument_of_a_layers_command(wasteful):
    run, _ = wasteful
    assert "RUN : *** --password *** && rm" in run.says("over")
    assert [word for word in (TOKEN, "open5esame", "two words") if word in run.everything()] == []


def test_opaque_folder_hides_what_lies_below_it(harness, images):
    """Not every builder writes one, so the image is put together here."""
    blobs = {"lower": layer("d/old=12345", "kept=1"), "upper": layer("d/", "d/.wh..wh..opq=", "d/new=1")}
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(blob).hexdigest()}" for blob in blobs.values()]}
    own = {"Labels": dict([images.label.split("=")])}
    config = {"os": "linux", "architecture": images.client.version()["Arch"], "config": own, "rootfs": rootfs}
    manifest = [{"Config": "c.json", "RepoTags": [name := images.name("opaque") + ":1"], "Layers": list(blobs)}]
    images.client.images.load(tar({**blobs, "c.json": json.dumps(config), "manifest.json": json.dumps(manifest)}))
    run = harness.qualify(name, "- {id: size, kind: size, max: 1MB, max_wasted: 4}").expect(1)
    assert (
        run["size"]["problems"][0]["found"] == "5 bytes in 1 file, such as /d/old: written by step 1, hidden by step 2"
    )
    assert run["size"]["facts"]["size"] == 7


def test_size_alone_does_not_complete_a_discovered_run(harness, images):
    run = harness.qualify(images.base, "- {id: size, kind: size, max: 1GB}", top="discover: true").expect(3)
    assert (run["size"]["status"], "nothing to prove" in run.report["reason"]) == ("passed", True)


def test_image_with_no_python_is_measured_and_a_mount_is_no_part_of_it(harness, images):
    status = "Package: {}\nStatus: install ok installed\nVersion: 1\n"
    image = images.build(
        f"FROM scratch\nLABEL {images.label}\nCOPY s /var/lib/dpkg/status", {"s": status.format("own")}
    )
    harness.write("dpkg/status", status.format("mounted"))
    top = "container: {mounts: [{source: ./dpkg, target: /var/lib/dpkg}]}"
    run = harness.qualify(image, "- {id: size, kind: size, max: 100kB, max_wasted: 0}", top=top).expect(0)
    assert [each["name"] for each in run["size"]["facts"]["packages"]] == ["own"]


def test_target_with_no_image_skips_it(harness):
    run = harness.local("- {id: size, kind: size, max: 1GB, max_layers: 9, max_wasted: 1GB}").expect(3)
    assert run["size"]["summary"] == "`max`, `max_layers`, `max_wasted` not checked: this target cannot tell"
    assert "needs `max`" in harness.local("- {kind: size}").expect(2).stderr


def test_layers_that_are_not_read_in_time_are_no_pass(harness, images):
    image = images.build(f"FROM scratch\nLABEL {images.label}\nCOPY only /", {"only": "file"})
    run = harness.qualify(image, "- {id: size, kind: size, max_wasted: 1GB, timeout: 0.001ms}").expect(2)
    assert (run["size"]["status"], "raise `timeout`" in run.says("size")) == ("error", True)


def saved(*blobs, order=None):
    files = {f"blobs/{number}": blob for number, blob in enumerate(blobs)}
    names = [f"blobs/{number}" for number in order or range(len(blobs))]
    manifest = json.dumps([{"Config": "config", "Layers": names}])
    return waste_in_archive([tar({**files, "config": "{}", "manifest.json": manifest})], waste.Lister(600))


@pytest.mark.parametrize(
    ("lower", "upper", "wasted"),
    [
        (["a=123"], ["a=1"], 3),
        (["a=123"], ["b=1", ".wh.c="], 0),
        (["d/a=123", "d/e/b=12"], [".wh.d="], 5),
        (["d/a=123", "e=1"], ["d/new=1234", "d/.wh..wh..opq="], 3),
        (["d/a=123"], ["d/"], 0),
        (["d/a=123"], ["d->elsewhere"], 3),
        (["a=123"], ["a/b=1"], 3),
        (["a=123", "b=>a"], [".wh.a="], 0),
        (["a=123", "b=>a"], [".wh.a=", "b=1"], 3),
        (["./{a=123"], ["{a=1"], 3),
    ],
)
def test_what_a_later_layer_hides(lower, upper, wasted):
    found = saved(zstandard.compress(layer(*upper)), gzip.compress(layer(*lower)), order=[1, 0])
    assert sum(each.size for each in found.hidden) == wasted


def test_layer_that_is_used_twice_or_is_empty():
    members = layer("one/layer.tar->../two/layer.tar").rstrip(b"\0").ljust(512, b"\0")
    manifest = json.dumps([{"Config": "c", "Layers": ["two/layer.tar", "empty", "one/layer.tar"]}])
    rest = tar({"two/layer.tar": layer("a=123"), "empty": layer(), "c": "{}", "manifest.json": manifest})
    assert [each.size for each in waste_in_archive([members, rest], waste.Lister(600)).hidden] == [3]


def test_damaged_missing_or_endless_layer_cannot_be_told(monkeypatch):
    with pytest.raises(HarnessError, match="cannot be read"):
        saved(gzip.compress(layer("a=" + "1" * 9000))[:60])
    with pytest.raises(HarnessError, match="all its layers"):
        saved(layer("a=1"), order=[0, 1])
    monkeypatch.setattr(waste, "MOST_ENTRIES", 2)
    with pytest.raises(HarnessError, match="more than 2 files"):
        saved(layer("a=1", "b=1", "c=1"))


PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)


@given(st.lists(st.tuples(PATHS, st.one_of(st.integers(0, 9), st.sampled_from(["gone", "opaque"]))), max_size=8))
def test_waste_is_all_that_was_written_less_what_is_left(steps):
    left, blobs = {}, []
    for path, what in steps:
        folder, _, name = path.rpartition("/")
        left = {old: size for old, size in left.items() if not old.startswith(f"{path}/")}
        if what == "opaque":
            blobs.append(layer(f"{path}/.wh..wh..opq="))
        elif what == "gone":
            blobs.append(layer(f"{folder}/.wh.{name}="))
            left.pop(path, None)
        else:
            blobs.append(layer(f"{path}={'x' * what}"))
            left = {old: size for old, size in left.items() if not path.startswith(f"{old}/")} | {path: what}
    found = saved(*blobs)
    assert found.size - sum(each.size for each in found.hidden) == sum(left.values())


@given(st.binary(max_size=40), st.integers(0, 3000))
def test_any_damage_to_an_export_is_an_answer_or_our_own_error(noise, place):
    whole = tar({"l": layer("a=1"), "c": "{}", "manifest.json": '[{"Config": "c", "Layers": ["l"]}]'})
    try:
        found = waste_in_archive([whole[:place], noise, whole[place + len(noise) :]], waste.Lister(600))
    except HarnessError:
        return
    assert found.size <= 1


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        ("/bin/sh -c apt-get  update", "RUN apt-get update"),
        ("|2 A=1 KEY=two words /bin/sh -c make", "RUN make"),
        ("RUN |1 KEY=hidden /bin/bash -o pipefail -c make # buildkit", "RUN make"),
        ("RUN |1 KEY=two words make all # buildkit", "RUN ***"),
        (f"/bin/sh -c #(nop) COPY --chown=a:bdir:{'0' * 64} in /app ", "COPY --chown=a:b <dir> /app"),
        ("RUN /bin/sh -c curl -u me:s3cr3t9 https://a.example/x", "RUN curl -u me:*** https://a.example/x"),
        ("RUN echo '-----BEGIN RSA PRIVATE KEY-----\nMIIE' > key", "RUN echo '-----******"),
    ],
)
def test_command_reads_as_it_was_written(recorded, expected):
    assert shown(recorded) == expected


@given(st.text(max_size=300), st.text(max_size=300))
def test_token_is_masked_wherever_it_stands(before, after):
    assert TOKEN[:10] not in shown(f"{before} {TOKEN} {after}")


@given(st.lists(st.sampled_from(["Package: a", "Status: install ok installed", "Status: deinstall ok config-files", "Installed-Size: 2", "Installed-Size: ²", " Package: b", "Version:", ""])))  # fmt: skip
def test_dpkg_status_gives_only_installed_packages(lines):
    found = list(of_dpkg("\n".join(lines)))
    assert len(found) <= lines.count("Status: install ok installed")
    assert {(each.name, each.size) for each in found} <= {("a", 2048), ("a", None)}


def test_packages_of_a_cache_and_of_conda_are_counted_once_and_without_links(harness, images):
    paths = [{"path_type": kind, "size_in_bytes": 70} for kind in ("hardlink", "hardlink", "softlink")]
    listing = json.dumps({"size": 1, "paths_data": {"paths": paths}})
    files = {
        "root/env/conda-meta/numpy-2.1-py312_0.json": listing,
        "root/env/lib/python3.12/site-packages/numpy-2.1.dist-info/INSTALLER": "conda",
        "root/env/lib/python3.12/site-packages/numpy-2.1.dist-info/RECORD": "a.py,sha256=x,70\n",
        "root/no-python/conda-meta/llama.cpp-1-0.json": listing,
    }
    run = harness.qualify(images.derive("COPY root /", files), "- {kind: size, max: 1GB}").expect(0)
    found = {(each["name"], each["manager"]): each["size"] for each in run.report["contents"]["packages"]}
    assert [found["numpy", "python"], found["numpy", "conda"], found["llama.cpp", "conda"]] == [None, 140, 140]
    assert found["fastmath", "uv-cache"] > 1000
