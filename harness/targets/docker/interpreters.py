"""Finds the Pythons of an image that has none on PATH."""

import re
import stat
import time

from harness.probe.files import globs
from harness.targets.docker.containers import Containers
from harness.targets.docker.podman import files_of
from harness.targets.docker.settings import Settings

_SEARCH_SECONDS = 300
_MOST = 6
# Shell built-ins only. It looks one level deeper each round, and goes on for two after its first find.
SEARCH = r"""
usable() { "$1" -I -S -B -c 'import sys; sys.exit(sys.version_info < (3, 8))' </dev/null >/dev/null 2>&1; }
IFS=''; depth=''; rounds=''
for _ in 1 2 3 4 5 6 7 8; do
  for top in /* /.[!.]*; do
    case $top in /proc|/sys|/dev) continue;; esac
    for path in "$top"$depth/python* "$top"$depth/.[!.]*/bin/python* \
                "$top"$depth/.local/share/uv/python/*/bin/python*; do
      case ${path##*/} in python|python3|python3.[0-9]|python3.[0-9][0-9]|python3.[0-9][0-9]t) ;; *) continue;; esac
      if [ -f "$path" ] && [ -x "$path" ] && usable "$path"; then echo "$path"; found=1; fi
    done
  done
  depth="$depth/*"; rounds="$rounds${found:-}"
  [ "$rounds" = 111 ] && break
done
exit 0
"""
_NAME = re.compile(r".*/python(3(\.\d+t?)?)?")


def search(containers: Containers, settings: Settings) -> list[str]:
    """Candidates that root can see, the likeliest first."""
    ran = containers.run_once(settings, ["/bin/sh", "-c", SEARCH], _SEARCH_SECONDS, user="0")
    return likeliest(ran.stdout.text.splitlines() if ran.succeeded else _from_archive(containers, settings))


def likeliest(found: list[str]) -> list[str]:
    by_folder = {path.rpartition("/")[0]: path for path in found if _NAME.fullmatch(path)}
    return sorted(by_folder.values(), key=lambda path: path.startswith("/root/"))[:_MOST]


def _from_archive(containers: Containers, settings: Settings) -> list[str]:
    name = containers.create(settings, ["none"])
    fs = files_of(containers.engine, name, settings)
    fs.deadline = time.monotonic() + _SEARCH_SECONDS
    try:
        named = [path for path in globs.expand(fs, "/**/python*") if _NAME.fullmatch(path)]
        files = [path for path in named if stat.S_ISREG(mode := fs.lstat(path).st_mode) and mode & 0o111]
        return sorted(files, key=len)
    except OSError:
        return []
    finally:
        containers.remove(name)
