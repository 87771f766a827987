"""Why a sync linked as it did, and the change that fixes it: as a gate's problem, or as advice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.checks.uv.sync.keys import Link
from harness.checks.uv.sync.linking import WASTEFUL, Linking
from harness.checks.uv.sync.measurement import Measured, Mount
from harness.model.report import Finding
from harness.model.units import format_size

SYMLINK_CATCH = "a symlinked venv dies with its cache, and code that resolves its own path lands in the cache"
DONE: dict[Link, str] = {
    "hardlink": "hardlinked",
    "symlink": "symlinked",
    "clone": "cloned",
    "copy": "copied",
    "copy-up": "copied up",
}
_SYMLINKS = f"set UV_LINK_MODE=symlink ({SYMLINK_CATCH})"
_ONE_MOUNT = "keep the cache and the venv under one mount of a volume or host folder"


@dataclass(frozen=True)
class Waste:
    linking: Linking
    measured: Measured
    cache_dir: str | None
    asked: str | None  # the mode, where the check or the environment names one
    warnings: Sequence[str]

    def problems(self, expected: Sequence[Link], most: int | None) -> Iterator[Finding]:
        link, written = self.linking.link, self.linking.bytes_written
        if link is None or written is None:
            return
        if expected and link not in expected:
            cause, fix = self._explained(expected[0])
            yield Finding(
                code="uv-sync.link-mode",
                subject=str(self.cache_dir),
                summary=f"the files were {DONE[link]}, not {' or '.join(DONE[wanted] for wanted in expected)}",
                expected=f"link {' or '.join(expected)}",
                found=f"{link}, {format_size(written)} written: {cause}",
                fix=fix,
            )
        if most is not None and written > most:
            cause, fix = self._explained(None) if link in WASTEFUL else self._other_writes()
            yield Finding(
                code="uv-sync.too-much-written",
                subject=str(self.cache_dir),
                summary=f"the sync wrote {format_size(written)}, over its limit of {format_size(most)}",
                expected=f"at most {format_size(most)} written",
                found=f"{format_size(written)}, by {link}: {cause}",
                fix=fix,
            )

    def unasked(self, most: int | None) -> Finding | None:
        """Copies that the link mode did not ask for, past this size."""
        link, written = self.linking.link, self.linking.bytes_written or 0
        is_meant = self.asked == "copy" or (link == "copy" and not self._fell_back)
        if most is None or link is None or link not in WASTEFUL or written <= most or is_meant:
            return None
        cause, fix = self._explained(None)
        summary = f"the sync works, but {DONE[link]} {format_size(written)} that it could have linked"
        return Finding(
            code="uv-sync.copies",
            subject=str(self.cache_dir),
            summary=summary,
            expected="links into the cache",
            found=cause,
            fix=fix,
        )

    def unanswered(self, gates: Sequence[str]) -> Finding:
        return Finding(
            code="run.could-not-tell",
            subject=gates[0],
            summary=f"could not tell whether {' and '.join(f'`{gate}`' for gate in gates)} held",
            found=self.linking.unknown_because,
            fix="run it where the cache is in the image, or on ext4, XFS, btrfs, tmpfs or the kernel's overlayfs",
        )

    def advice(self) -> str | None:
        if self.linking.link not in WASTEFUL:
            return None
        cause, fix = self._explained(None)
        return f"the sync wrote {format_size(self.linking.bytes_written or 0)} because {cause}; {fix}"

    def _explained(self, wanted: Link | None) -> tuple[str, str]:
        link, cache, venv = self.linking.link, self.measured.cache_mount, self.measured.venv_mount
        # uv warns when it gives up on links, so a copy made in silence is one that was asked for.
        said = self.asked or ("the default" if self._fell_back or link == "copy-up" else link)
        if wanted in ("symlink", "copy") or (link == "symlink" and wanted):
            return f"uv's link mode is {said}", f"set UV_LINK_MODE={wanted} in the image, or `link_mode: {wanted}` here"
        either = f"{_ONE_MOUNT}, or {_SYMLINKS}" if wanted is None else _ONE_MOUNT
        if link == "copy-up" and cache:
            layer = f"a lower layer of the {cache.type} at {cache.point}" + " (an image layer)" * (cache.point == "/")
            cause = f"{self.cache_dir} is in {layer}, and overlayfs copies each file up before it links it"
            return cause, f"{_SYMLINKS}, or {_ONE_MOUNT}" if wanted is None else _ONE_MOUNT
        if link == "copy" and cache and venv and cache.id != venv.id:
            alike = "; they are one filesystem, but" if cache.device == venv.device else ", and"
            cause = f"the cache is on {_named(cache)} and the venv on {_named(venv)}{alike} no hardlink crosses mounts"
            return cause, either + "; and drop the link mode `copy`" * (said == "copy")
        if wanted == "clone" and self.asked in (None, "clone"):
            where = _named(venv) if venv else "the venv's filesystem"
            return f"uv made no reflinks on {where}", "set UV_LINK_MODE=clone, with both on one XFS or btrfs filesystem"
        if link == "copy" and self._fell_back:
            cause = "uv could not link within one mount: the filesystem has no hardlinks, or the files are another's"
            return cause, f"give the cache's files to this user (COPY --chown), or {_SYMLINKS}"
        is_layered = cache is not None and "overlay" in cache.type
        fix = _SYMLINKS if wanted is None and is_layered else f"set UV_LINK_MODE={wanted or 'hardlink'}"
        return f"uv's link mode is {said}", fix

    @property
    def _fell_back(self) -> bool:
        return any("falling back" in warning for warning in self.warnings)

    def _other_writes(self) -> tuple[str, str]:
        measured = self.measured
        parts = {
            "bytecode, scripts and metadata": measured.shares.generated.bytes,
            "the links themselves": measured.symlink_bytes,
            "copies": measured.shares.copied.bytes,
            "new files in the cache": measured.cache_growth,
        }
        cause = "; ".join(f"{format_size(size)} of {what}" for what, size in parts.items() if size)
        return cause, "turn `compile_bytecode` off and cache every built wheel, or raise `max_written`"


def _named(mount: Mount) -> str:
    folder = f", folder {mount.root}" if mount.root != "/" else ""
    return f"the mount {mount.point} ({mount.type} {mount.device}{folder})"
