"""What lint claims to know of a random Dockerfile's files, against the image that a real builder makes of it.

LINT_SEEDS=100-160 runs more examples, and LINT_BUILDER=classic uses the other builder.
"""

import io
import os
import random
import tarfile

import pytest

from harness.image.build import build
from harness.image.engine import Engine
from harness.image.progress import Watch
from harness.lint.context import BuildContext
from harness.lint.dockerfile.build import follow
from harness.lint.dockerfile.syntax import parse
from harness.model.errors import HarnessError
from harness.model.image import Build

FIRST, LAST = map(int, os.environ.get("LINT_SEEDS", "1-2").split("-"))
BUILDER = os.environ.get("LINT_BUILDER", "auto")
# The classic builder gets its context from the docker SDK, which matches .dockerignore without regard to case.
NAMES = ["a", "b", "lib", ".hidden", "x.txt", "y.lock", "two words", "z.txt" if BUILDER == "classic" else "Z.TXT"]
IGNORES = [
    "*.txt",
    "**/*.lock",
    "a",
    "/b/lib",
    "*/lib",
    "!**/x.txt",
    "!a/b",
    "**/.hidden",
    "b/**",
    "?/[a-b]",
    "lib/",
    "!lib/*.lock",
    "./a/../y.lock",
    "a/**/b",
]
OWNERS = ["sky", "sky:sky", "1500", "ann:workers", "7:8", "root:workers", "${WHO}"]


class Writer:
    """Writes a Dockerfile that builds, by asking lint what is there: a build that fails contradicts it too."""

    def __init__(self, seed, folder, base):
        self.random, self.folder, self.lines = random.Random(seed), folder, []
        self.spec = Build.model_construct(context=folder, builder=BUILDER)
        self._fill(folder, 3)
        (folder / ".dockerignore").write_text("\n".join(self.random.sample(IGNORES, 4)))
        self.context = BuildContext.open(folder, folder / "Dockerfile")
        accounts = "useradd sky && groupadd -g 1600 workers && useradd -u 1500 -g workers ann"
        self.lines += [
            f"FROM {base} AS base",
            f"RUN {accounts} && mkdir -p /w/in",
            "ARG WHO=sky",
            "ENV TOP=/w WHO=$WHO",
        ]
        self.lines += ["FROM base AS first", "WORKDIR $TOP", "COPY . all"]
        self._steps(self.context.files, "")
        first = self.model().files
        self.lines += ["FROM base", "WORKDIR ${TOP}/in", "COPY --from=first /w /w/kept"]
        self._steps(first, "--from=first ")
        user = self.random.choice(["sky", "ann", "1500:7"])
        mounts = (
            "" if BUILDER == "classic" else "--mount=type=cache,target=/w/own/c --mount=from=first,src=/w,dst=/w/own/b "
        )
        self.lines += [
            "RUN install -d -m 777 /w/own",
            f"USER {user}",
            "WORKDIR /w/own/new",
            f"RUN {mounts}cd .. && mkdir -p d/e && touch d/f",
        ]
        (folder / "Dockerfile").write_text(self.text)
        self.context = BuildContext.open(folder, folder / "Dockerfile")

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    def model(self):
        built = follow(parse(self.text), self.spec, self.context, ["/w"])
        assert not built.findings
        return built.final

    def _fill(self, folder, depth):
        for name in self.random.sample(NAMES, 6):
            if depth and "." not in name[1:] and self.random.random() < 0.8:
                (folder / name).mkdir(mode=self.random.choice([0o755, 0o750]))
                self._fill(folder / name, depth - 1)
            else:
                (folder / name).write_text(str(self.random.random()))
                (folder / name).chmod(self.random.choice([0o644, 0o755, 0o600]))
        (folder / "link").symlink_to("nowhere")

    def _pick(self, files, kind, top="/w"):
        paths = [
            path for path, node in files.get(top).walk(top.rstrip("/") + "/") if node.kind == kind and not node.maybe
        ]
        return self.random.choice([path for path in paths if "ocker" not in path] or [None])

    def _fresh(self):
        return f"n{self.random.randrange(10**6)}"

    def _steps(self, source, flag):
        for _ in range(2):
            self._copy(source, flag)
            self._copy(source, flag)
            self.lines.append("RUN true")
            for _ in range(7):
                if command := self._command():
                    self.lines[-1] += self.random.choice([" && ", " \\\n  && ", "; "]) + command

    def _copy(self, source, flag):
        choose = self.random.choice
        kind = choose(["file", "directory", "directory"])
        if not (path := self._pick(source, kind, "/w" if flag else "/")):
            return
        there = self._pick(self.model().files, "directory")
        targets = [f"{self._fresh()}/", f"$TOP/{self._fresh()}/deep/er", f"{there}/{self._fresh()}"]
        target = choose(
            [*targets, "/w/in" if kind == "directory" and "/w/in" not in self.text.split("FROM")[-1] else targets[0]]
        )
        only_files = all(source.get(match).kind == "file" for match in source.glob(path[:-1] + "?")[0])
        if kind == "file" and self.random.random() < 0.4 and only_files:
            path, target = path[:-1] + "?", f"{self._fresh()}/"
        options = flag + choose(["", f"--chown={choose(OWNERS)} ", f"--chown={choose(OWNERS)} "])
        options += "--chmod=750 " if BUILDER != "classic" and self.random.random() < 0.2 else ""
        self.lines.append(f'COPY {options}["{path}", "{target}"]')

    def _command(self):
        files, choose, new = self.model().files, self.random.choice, self._fresh()
        file, folder, other = (self._pick(files, kind) for kind in ("file", "directory", "directory"))
        if not file or folder in ("/w/in", "/w/all", "/w/kept"):
            return None
        owner = choose(OWNERS)
        return choose([
            f"rm '{file}'", f"rm -rf '{folder}'", f"rm -rf '{folder}'/*", f"mkdir -p '{folder}/{new}/sub'",
            f"chown {owner} '{file}'", f"chown -R {owner} '{folder}'", f"chown sky: '{folder}'", f"chgrp workers '{file}'",
            f"chmod -R go-rx,u+w '{folder}'", f"chmod a+X,g=u '{file}'", f"mv '{file}' '{other}/{new}'",
            f"mv '{folder}' /w/{new}", f"cp -a '{folder}' /w/{new}", f"cp -r '{folder}' /w/{new}/", f"cp '{file}' /w/{new}",
            f"mkdir /w/{new} && cp -a '{folder}/.' /w/{new}", f"mkdir /w/{new} && cp -r '{folder}' /w/{new}",
            f"(cd '{folder}' && touch {new} && echo hi > {new}.txt)", f"install -D -o ann -m 640 '{file}' /w/{new}/a/b",
            f"install -d -o sky -g workers /w/{new}/x", f"ln -s '{folder}' /w/{new} && touch /w/{new}/through",
            f"for n in 1 2; do mkdir \"$TOP/{new}$n\"; done", f"if [ -d /nowhere ]; then rm '{file}'; fi",
            f"find '{folder}' -name '*.txt' -delete", f"(umask 027; mkdir /w/{new}; id > /w/{new}/id)", f"sed -i s/0/1/ '{file}'",
        ])  # fmt: skip


def real_files(client, image):
    container = client.containers.create(image, ["none"])
    try:
        with tarfile.open(fileobj=io.BytesIO(b"".join(container.get_archive("/w")[0]))) as archive:
            return {
                f"/{member.name}": (member, archive.extractfile(member).read() if member.isfile() else None)
                for member in archive
            }
    finally:
        container.remove()


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_lint_never_contradicts_a_real_build(images, tmp_path, record_property, seed):
    writer, log = Writer(seed, tmp_path, images.base), []
    image = images.name(f"lint-{BUILDER}-{seed}")
    try:
        build(
            Engine(), Build(context=str(tmp_path), network="none", builder=BUILDER), image, Watch(300, log.append, len)
        )
    except HarnessError:
        pytest.fail("\n".join([writer.text, *log[-15:]]), pytrace=False)
    real, files = real_files(images.client, image), writer.model().files
    numbers = {
        key: {line.split(":")[0]: int(line.split(":")[2]) for line in images.read(image, path).decode().splitlines()}
        for key, path in (("owner", "/etc/passwd"), ("group", "/etc/group"))
    }
    wrong = [f"{path} exists" for path in real if files.get(path, follow=False) is None]
    claims = 0
    for path, node in files.get("/w").walk("/w/"):
        if path not in real:
            wrong += [] if node.maybe else [f"{path} does not exist"]
            continue
        member, data = real[path]
        kind = "directory" if member.isdir() else "symlink" if member.issym() else "file"
        found = {"kind": kind, "owner": member.uid, "group": member.gid, "mode": member.mode & 0o7777, "content": data}
        claimed = {"kind": node.kind, "mode": node.mode, "content": node.content.read()}
        # fuse-overlayfs forgets a link's owner and group when it copies the link up.
        for key, account in (("owner", node.owner), ("group", node.group)) if kind != "symlink" else ():
            claimed[key] = account and (numbers[key][account.name] if account.number is None else account.number)
        wrong += [
            f"{path}: {key} is {found[key]}, not {value} (line {node.line})"
            for key, value in claimed.items()
            if value not in (None, found[key])
        ]
        claims += not node.maybe and node.owner is not None
    record_property("claims", claims)
    assert not wrong, "\n".join([*wrong[:10], writer.text, (tmp_path / ".dockerignore").read_text()])
    assert claims >= 10
