"""Whether the folders that doctor was given are plain, absolute and there."""

import os
import shlex
import stat
from collections.abc import Iterator

from harness.doctor.findings import Finding, failed, passed, problem
from harness.doctor.options import Options
from harness.model.report import Problem


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def check(options: Options) -> Finding:
    given = {"--cache-dir": options.cache_dir, "--work-dir": options.work_dir}
    named = {flag: path for flag, path in given.items() if path is not None}
    facts = {"cache_dir": options.cache_dir, "work_dir": options.work_dir}
    if problems := [found for flag, path in named.items() for found in _problems(flag, path)] or [*_nesting(options)]:
        return failed(problems, facts)
    return passed(" and ".join(named.values()), facts)


def _problems(flag: str, path: str) -> Iterator[Problem]:
    plain = "an absolute path with no `..`, which means the same in every step and container of a job"
    if not path:
        yield problem(f"{flag} is empty", plain, "an empty value", "set the variable that it comes from")
    elif not os.path.isabs(path):
        yield problem(f"{flag} is not absolute", plain, path, f"write {os.path.realpath(os.path.expanduser(path))}")
    elif ".." in path.split("/"):
        yield problem(f"{flag} holds `..`", plain, path, f"write {os.path.realpath(path)}")
    else:
        try:
            if not stat.S_ISDIR(os.stat(path).st_mode):
                yield problem(f"{flag} is not a folder", f"a folder at {path}", "a file", "name a folder")
        except FileNotFoundError:
            fix = f"mount the volume that should be there, or create it: mkdir -p {shlex.quote(path)}"
            yield problem(f"{flag} does not exist", f"a folder at {path}", "nothing there", fix)
        except OSError as error:
            fix = f"see which part of the path is in the way: namei -l {shlex.quote(path)}"
            yield problem(f"{flag} cannot be reached", f"a folder at {path}", error.strerror or str(error), fix)


def _nesting(options: Options) -> Iterator[Problem]:
    if options.cache_dir and options.work_dir:
        cache, work = os.path.realpath(options.cache_dir), os.path.realpath(options.work_dir)
        if is_inside(work, cache):
            yield problem(
                "--work-dir is inside the cache",
                "a cache folder of uv's alone: `uv cache prune` removes whatever else is in it",
                f"{work} is {'the cache itself' if work == cache else 'inside ' + cache}",
                "put the two side by side, as in /mnt/ci/uv-cache and /mnt/ci/work",
            )
