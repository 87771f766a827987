"""The machine that containers run on. A shell there keeps the run's scratch folders, until its input ends."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.model.errors import HarnessError
from harness.model.units import last_lines
from harness.targets.apptainer import program
from harness.targets.pipes import ProcessPipe

CLEAN_UP_SECONDS = 600  # a venv may be 30 GB
_ENDING_SECONDS = 3
_MARK = b"harness-node "
_MOST_NOISE = 1 << 20
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
# Its arguments: the run's id, the seconds of silence after which it ends (0 for never), and files that it must see.
# It needs no more of a node than a shell and coreutils. Each line of input is answered with one.
_KEEPER = rf"""
run=$1 silence=$2 state=well; shift 2
say() {{ printf 'harness-node %s\n' "$*"; }}
remove() {{ rm -rf "$1" || {{ chmod -R u+rwX "$1"; rm -rf "$1"; }}; }} 2>/dev/null
scratch=$(mktemp -d "${{TMPDIR:-/tmp}}/harness-$run.XXXXXX") || exit
trap 'trap "" TERM HUP INT PIPE; wait; remove "$scratch" || {{ sleep 2; remove "$scratch"; }}' EXIT
trap exit TERM HUP INT PIPE
trap state=resumed CONT
printf '127.0.0.1 localhost %s\n::1 localhost\n' "$(uname -n)" > "$scratch/hosts"
printf '#!/bin/sh\n' > "$scratch/runs"; chmod +x "$scratch/runs"; "$scratch/runs" 2>/dev/null || say noexec=yes
say "scratch=$scratch"; say "machine=$(uname -m)"; say "cpus=$(nproc)"
for file; do [ -r "$file" ] || say "unreadable=$file"; done
for name in SLURM_JOB_ID SLURM_JOB_PARTITION SLURMD_NODENAME {" ".join(GPU_VARIABLES)}; do
  value=$(printenv $name) && say "$name=$value"
done
say ready
while :; do
  line=$(timeout --foreground "$silence" sh -c 'read -r line && echo "$line"')
  case $? in
    0) ;;
    124) remove "$scratch"; scancel --name="harness-$run" "$SLURM_JOB_ID"; exit;;
    *) exit 0;;
  esac
  set -- $line
  case $1 in
    make) shift; wait; (cd "$scratch" && mkdir "$@") || state=full;;
    remove) remove "$scratch/$2" &;;
  esac
  say $state
done
"""


class NodeLost(HarnessError):
    """Nothing more can run there, and nothing that failed meanwhile is the image's fault."""


class Node:
    """This machine. A subclass puts a command in front of all that is run, to reach another."""

    silence = 0
    has_gpus = True  # as far as the run may use them
    has_limits = False  # whether it keeps to the scenario's `cpus` and `memory`
    _harmless: tuple[str, ...] = ("resumed",)  # states of the shell there

    def __init__(self, run_id: str) -> None:
        self.facts: dict[str, str] = {}
        self.lost: NodeLost | None = None
        self._run_id = run_id
        self._keeper: ProcessPipe | None = None
        self._unread = b""
        self._lock = threading.RLock()

    def open(self, needed: Sequence[str]) -> None:
        """`needed` are the files that it must be able to read. The caller closes it, whatever happens here."""
        self._keeper = ProcessPipe(self._keeper_command(needed), self._environment(), CLEAN_UP_SECONDS)
        if not self._greeted(CLEAN_UP_SECONDS):
            raise self._why_lost()

    def launch(self, argv: Sequence[str], env: Mapping[str, str]) -> ProcessPipe:
        """Apptainer must be able to open its working folder, which root's user namespace may not."""
        return ProcessPipe(argv, {**program.environment(), **env}, _ENDING_SECONDS, cwd=Path("/"))

    def command_line(self) -> list[str]:
        """What a user puts in front of a command to run it there."""
        return []

    def failed_to_launch(self, said: str) -> bool:
        """Whether this error output shows that Apptainer was never reached."""
        return False

    def make(self, folders: Sequence[str]) -> None:
        """Waits until those that were to be removed have left the disk."""
        self._tell(f"make {' '.join(folders)}")

    def remove(self, folder: str) -> None:
        with suppress(NodeLost):
            self._tell(f"remove {folder}")

    def require_well(self, thoroughly: bool = False) -> None:
        self._tell("well?")

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()

    def _environment(self) -> Mapping[str, str]:
        return program.environment(*GPU_VARIABLES)

    def _keeper_command(self, needed: Sequence[str]) -> list[str]:
        return ["/bin/sh", "-c", _KEEPER, "harness-node", self._run_id, str(self.silence), *needed]

    def _greeted(self, seconds: float) -> bool:
        """False if it has ended. Raises TimeoutError, and may then be called again."""
        while (line := self._line(seconds)) not in (None, "ready"):
            name, _, value = str(line).partition("=")
            self.facts[name] = value
        if "noexec" in self.facts:  # Apptainer's binds keep that, and no library of a venv there would load
            folder = os.path.dirname(self.facts.get("scratch", ""))
            raise NodeLost(f"no program can run from {folder}: it is mounted noexec", "set TMPDIR to another folder")
        return line is not None

    def _tell(self, line: str) -> None:
        with self._lock:
            if self._keeper and not self.lost:
                state = None
                with suppress(OSError):
                    self._keeper.send(line.encode() + b"\n")
                    state = self._line(CLEAN_UP_SECONDS)
                if state not in ("well", *self._harmless):
                    self.lost = self._why_lost(state)
            if self.lost:
                raise self.lost

    def _line(self, seconds: float) -> str | None:
        """A site's prolog may print what it likes in between."""
        deadline = time.monotonic() + seconds
        while self._keeper:
            line, is_whole, rest = self._unread.partition(_MARK)[2].partition(b"\n")
            if is_whole:
                self._unread = rest
                return line.decode(errors="surrogateescape")
            if not (data := self._keeper.receive(deadline - time.monotonic())):
                break
            self._unread = self._unread[-_MOST_NOISE:] + data
        return None

    def _said(self) -> str:
        return self._keeper.stderr() if self._keeper else ""

    def _why_lost(self, state: str | None = None) -> NodeLost:
        fix = "set TMPDIR to a folder with room for a venv"
        return NodeLost("the run's scratch folder cannot be made or kept", fix, last_lines(self._said()))
