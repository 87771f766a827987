"""Builds and qualifies the corpus of real images, one at a time, and prints a table.

python corpus/run.py [NAME ...] [--keep] [--apptainer] [--out FOLDER]
"""

import argparse
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

HERE = Path(__file__).parent
REPOSITORY = "harness-corpus"


@dataclass(frozen=True)
class Image:
    name: str
    folder: Path
    stage: str
    proof: str
    is_broken: bool
    cause: str = ""
    needs_gpu: bool = False


Built = tuple[Image, str]  # with its tag


@dataclass(frozen=True)
class Result:
    image: Image
    report: dict[str, Any]
    works: bool  # by its proof

    def findings(self, severity: str) -> list[dict[str, Any]]:
        return [
            found for check in self.report["checks"] for found in check["problems"] if found["severity"] == severity
        ]

    @property
    def mistake(self) -> str | None:
        image, verdict = self.image, self.report["verdict"]
        if self.works == image.is_broken:
            return "its proof " + ("succeeds" if self.works else "fails")
        if not image.is_broken:
            return None if verdict == ("incomplete" if image.needs_gpu else "qualified") else "it works"
        if verdict != "rejected":
            return "it is broken"
        is_named = any(image.cause in f"{found['summary']} {found['fix']}" for found in self.findings("error"))
        return None if is_named else f"no failure names {image.cause}"

    def __str__(self) -> str:
        codes = ", ".join(dict.fromkeys(found["code"] for found in self.findings("error") or self.findings("warning")))
        wants = [f"start wants: {each['facts'].get('wants')}" for each in self.report["not_checked"]]
        remark = f"WRONG: {self.mistake}" if self.mistake else ""
        size = f"{self.report['subject']['size'] / 1e9:.1f}"
        cells = (
            self.image.name,
            size,
            self.report["verdict"],
            len(self.findings("warning")),
            round(self.report["seconds"]),
        )
        return row(*cells, "; ".join(filter(None, [remark, codes, *wants])))


def row(*cells: object) -> str:
    return "{:40} {:>5}  {:10} {:>8} {:>7}  {}".format(*cells).rstrip()


def images_of(name: str, entry: dict[str, Any]) -> Iterator[Image]:
    folder, proof = HERE / "images" / entry.get("folder", name), entry["proof"]
    yield Image(name, folder, entry.get("stage", "working"), proof, False, needs_gpu=entry.get("needs_gpu", False))
    for stage, expected in entry["broken"].items():
        yield Image(f"{name}.{stage}", folder, stage, proof, True, **expected)


def docker(*args: object, **options: Any) -> subprocess.CompletedProcess[bytes]:
    # The classic builder keeps no cache of its own, so removing an image frees its disk.
    return subprocess.run(["docker", *map(str, args)], env={**os.environ, "DOCKER_BUILDKIT": "0"}, **options)


def build(name: str, folder: Path, stage: str, out: Path, cleanup: ExitStack) -> str:
    """An image that an earlier --keep left is used as it is, and stays."""
    tag, log = f"{REPOSITORY}:{name}", out / f"{name}.build.log"
    if docker("image", "inspect", tag, capture_output=True).returncode == 0:
        return tag
    index = os.environ.get("PIP_INDEX_URL")
    args = [f"--build-arg={key}={index}" for key in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX") if index]
    with tempfile.TemporaryDirectory() as context, log.open("wb") as output:
        shutil.copytree(folder, context, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        host = Path(context, "host")
        host.mkdir()
        shutil.copy(find_uv_bin(), host / "uv")
        shutil.copy(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt", host / "ca.crt")
        if "host/micromamba" in (folder / "Dockerfile").read_text():
            shutil.copy(shutil.which("micromamba") or sys.exit(f"{name} needs micromamba on PATH"), host / "micromamba")
        args += ["--network=host", "--force-rm", f"--target={stage}", f"--tag={tag}"]
        if docker("build", *args, context, stdout=output, stderr=output).returncode:
            sys.exit(f"the build of {name} failed: see {log}")
    cleanup.callback(docker, "image", "rm", tag, capture_output=True)
    return tag


def built(corpus: dict[str, Any], names: Iterable[str], out: Path, keep: bool) -> Generator[Built, None, None]:
    """Unless it is kept, an image goes when its last variant is done with."""
    with ExitStack() as at_the_end:
        build("base", HERE / "base", "", out, ExitStack() if keep else at_the_end)
        for name in names:
            with ExitStack() as cleanup:
                for image in images_of(name, corpus[name]):
                    yield image, build(image.name, image.folder, image.stage, out, ExitStack() if keep else cleanup)


def qualify(image: Image, tag: str, out: Path) -> Result:
    with (out / f"{image.name}.proof.log").open("wb") as log:
        proof = docker(
            "run", "--rm", "--network=none", "--entrypoint=sh", tag, "-c", image.proof, stdout=log, stderr=log
        )
    with (out / f"{image.name}.log").open("wb") as log:
        command = [sys.executable, "-m", "harness", "qualify", "--image", tag, "--out", str(out / image.name)]
        subprocess.run(command, stdout=log, stderr=log)
    return Result(image, json.loads((out / image.name / "report.json").read_text()), proof.returncode == 0)


def summary(results: list[Result]) -> tuple[str, bool]:
    working = [result for result in results if not result.image.is_broken]
    broken = [result for result in results if result.image.is_broken]
    warnings = sum(len(result.findings("warning")) for result in working)
    qualified = sum(result.report["verdict"] == "qualified" for result in working)
    words = (
        f"{qualified} of {len(working)} working images qualified, "
        f"with {warnings} warnings in all; "
        f"{sum(not result.mistake for result in broken)} of {len(broken)} broken ones rejected, with the cause named"
    )
    return words, not any(result.mistake for result in results) and warnings <= (len(working) + 1) // 2


def qualify_all(images: Iterable[Built], out: Path) -> tuple[str, bool]:
    print(row("image", "GB", "verdict", "warnings", "seconds", "findings"), flush=True)
    results = []
    for image, tag in images:
        results.append(qualify(image, tag, out))
        print(results[-1], flush=True)
    return summary(results)


def compare_all(images: Iterable[Built], out: Path) -> tuple[str, bool]:
    import under_apptainer

    agreed = []
    with under_apptainer.site() as site:
        for image, tag in images:
            print(comparison := site.compare(image.name, tag, image.proof, out), flush=True)
            agreed.append(comparison.agrees)
    return f"the imitation and Apptainer agree on {sum(agreed)} of {len(agreed)} images", all(agreed)


def main() -> int:
    corpus = tomllib.loads((HERE / "corpus.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(corpus)}; by default all")
    parser.add_argument("--keep", action="store_true", help="leave the images for the next run: about 60 GB for all")
    parser.add_argument(
        "--apptainer",
        action="store_true",
        help="compare `like: apptainer` on Docker with the real Apptainer instead; by default on the small images",
    )
    parser.add_argument("--out", type=Path, default=Path("harness-out/corpus"), help="for reports and logs")
    options = parser.parse_args()
    if unknown := set(options.names) - set(corpus):
        parser.error(f"the corpus has no {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    names = options.names or [name for name in corpus if corpus[name].get("is_small") or not options.apptainer]
    with closing(built(corpus, names, options.out, options.keep)) as images:
        words, is_right = (compare_all if options.apptainer else qualify_all)(images, options.out)
    print(f"\n{words}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
