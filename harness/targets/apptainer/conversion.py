"""Has Apptainer convert an image, once: to a SIF where it can mount one, and else to a folder."""

import os
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from harness.model.errors import HarnessError, says_disk_is_full
from harness.model.journal import Journal
from harness.model.units import last_lines
from harness.targets.apptainer import inventory, program, store
from harness.targets.apptainer.inventory import Inventory
from harness.targets.apptainer.program import Apptainer
from harness.targets.apptainer.sources import Source
from harness.targets.pipes import ProcessPipe

_INVENTORY, _IMAGE = "inventory.json", "image"
# Every file is the caller's for root too. Gzip is what every site can mount.
_SQUASHFS = "-all-root -comp gzip -Xcompression-level 1"
# Ends the build when its input ends, since nothing else would after SIGKILL.
_WITH_THE_CALLER = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" >&2 3<&-'


@dataclass(frozen=True)
class Converted:
    path: Path
    inventory: Inventory
    close: Callable[[], None] = lambda: None  # until then, nothing removes it


def can_mount_a_sif() -> bool:
    return os.geteuid() == 0 or os.access("/dev/fuse", os.R_OK | os.W_OK)


def converted(apptainer: Apptainer, source: Source, journal: Journal) -> Converted:
    as_sif = can_mount_a_sif()
    if as_sif and source.file:
        return Converted(source.file, inventory.take(None))
    entry = store.Entry(f"{source.digest.replace(':', '-')}.{'sif' if as_sif else 'sandbox'}")
    try:
        with journal.step("convert") as step:
            is_new = entry.obtain(
                _is_whole,
                lambda folder: _convert(apptainer, source, folder, as_sif, journal),
                lambda: journal.progress("waiting for another run that converts it"),
            )
            step.text = f"{'to' if is_new else 'done before:'} {entry.path / _IMAGE}"
        return Converted(entry.path / _IMAGE, _inventory_in(entry.path), entry.close)
    except BaseException:
        entry.close()
        raise


def _inventory_in(folder: Path) -> Inventory:
    return Inventory.model_validate_json((folder / _INVENTORY).read_bytes())


def _is_whole(folder: Path) -> bool:
    """Scratch filesystems delete files that have not been read for some weeks, and leave the rest."""
    try:
        sample, image = _inventory_in(folder).sample, folder / _IMAGE
    except (FileNotFoundError, ValidationError):
        return False
    return image.is_file() or (image.is_dir() and all(os.path.lexists(f"{image}{path}") for path in sample))


def _convert(apptainer: Apptainer, source: Source, folder: Path, as_sif: bool, journal: Journal) -> None:
    (work := folder / "work").mkdir()
    staged, image = source.stage(work, journal.progress), folder / _IMAGE
    env = {"APPTAINER_TMPDIR": str(work), **program.environment(), "APPTAINER_MKSQUASHFS_ARGS": _SQUASHFS}
    journal.progress("apptainer build")
    argv = ["/bin/sh", "-c", _WITH_THE_CALLER, "sh", *apptainer.build_command(str(image), staged.spec, as_sif)]
    with closing(ProcessPipe(argv, env, patience=10, cwd=work)) as building:
        found = inventory.take(staged.layers)
        status = building.process.wait()
    journal.log("convert", said := building.stderr())
    if status and says_disk_is_full(said):
        raise store.unusable(said, last_lines(said, 3))
    if status:
        causes = re.sub(r"(?m)^(INFO:|created \d+ |\[[ =|/-]*\]).*", "", said)
        fix = "try it with apptainer build" + " --sandbox" * (not as_sif)
        raise HarnessError("Apptainer could not convert the image", fix, last_lines(causes, 5))
    source.require_unchanged()
    store.remove(work)
    if not as_sif:
        sample = found.sample or _some_files(image)
        found = found.model_copy(update={"sample": tuple(path for path in sample if os.path.lexists(f"{image}{path}"))})
    (folder / _INVENTORY).write_text(found.model_dump_json(), "utf-8")


def _some_files(image: Path) -> tuple[str, ...]:
    firsts = [f"{top[len(str(image)) :]}/{names[0]}" for top, _, names in os.walk(image) if names]
    return inventory.spread(firsts)
