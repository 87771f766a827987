"""The keys of `plugins`, and its verdict."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.checks.base import Context, Outcome, judged
from harness.checks.code import CodeCheck, Runtime
from harness.checks.native import libraries
from harness.checks.native.plugins.loading import Opened, load
from harness.checks.native.plugins.named import Named, is_the_hosts, named
from harness.model.report import Finding, Status
from harness.model.units import last_lines, listing, shortened
from harness.targets.queries import Locate

_OF_THE_JOB = re.compile(r"undefined symbol: (cu|cuda|nccl|hip|hsa_|nvml)[A-Z_]")


@dataclass(frozen=True)
class Result:
    plugin: Named
    file: str
    opened: Opened

    @property
    def works(self) -> bool:
        symbols, entry_point = self.opened.symbols, self.plugin.entry_point
        return symbols is not None and (not entry_point or any(name.startswith(entry_point) for name in symbols))

    @property
    def is_absent(self) -> bool:
        return self.opened.missing == (self.file,)

    @property
    def wants_the_host(self) -> bool:
        return bool(self.opened.missing) and all(map(is_the_hosts, self.opened.missing))


class PluginsCheck(CodeCheck):
    kind: str = "plugins"

    def run(self, context: Context) -> Outcome:
        runtime = self.runtime(context)
        results = [self._best(runtime, plugin) for plugin in named(context.session, runtime.environment)]
        if not results:
            return Outcome(Status.SKIPPED, "nothing to check: no variable names a plugin")
        hosts = [each for each in results if each.wants_the_host]
        faulty = [each for each in results if not each.works and each not in hosts and not _is_served(each, results)]
        problems = [_finding(runtime, each) for each in faulty]
        if self.severity == "warning":
            problems = [problem.as_warning() for problem in problems]
        loaded = [str(each.plugin) for each in results if each.works]
        parts = [f"loaded {listing(loaded)}"] if loaded else []
        parts += [f"not checked, since the host brings {listing(r.opened.missing)}: {r.plugin}" for r in hosts]
        facts = {
            "plugins": [
                {"source": r.plugin.source, "name": r.file, "loaded": r.works, "entry_points": r.opened.symbols or ()}
                for r in results
            ]
        }
        if not (loaded or problems):
            return Outcome(Status.SKIPPED, "; ".join(parts), facts=facts, needs_gpu=True)
        statement = f"import ctypes; ctypes.CDLL({faulty[0].file!r})" if faulty else None
        rerun = runtime.reproduce([runtime.interpreter(), "-c", statement]) if statement else None
        return judged(problems, "; ".join(parts), facts=facts, rerun=rerun, log="".join(r.opened.log for r in faulty))

    def _best(self, runtime: Runtime, plugin: Named) -> Result:
        """The first file that works, or else the one that came nearest."""
        tried = []
        for file in plugin.candidates:
            tried.append(Result(plugin, file, load(runtime, file, bool(plugin.entry_point), self.limit)))
            if tried[-1].works:
                return tried[-1]
        return min(tried, key=lambda r: (not r.wants_the_host, r.is_absent, ".so" not in r.file))


def _is_served(result: Result, results: Sequence[Result]) -> bool:
    """NCCL looks in the network plugin for a tuner or a profiler that has no library of its own."""
    nets = [each for each in results if each.plugin.source == "NCCL_NET_PLUGIN" and each is not result]
    entry_point = result.plugin.entry_point
    if not (entry_point and result.is_absent):
        return False
    return any(name.startswith(entry_point) for net in nets for name in net.opened.symbols or ())


def _finding(runtime: Runtime, result: Result) -> Finding:
    plugin, opened, file = result.plugin, result.opened, result.file
    found = shortened(opened.refusal or opened.exception or last_lines(opened.log, 3) or opened.ending)
    code, says, fix = "plugins.unloadable", f"does not load: {found}", "rebuild it on this image's base"
    is_untold = opened.timed_out or opened.out_of_memory or opened.exception or _OF_THE_JOB.search(found)
    if is_untold:
        code, says = "plugins.not-checked", f"could not be tried: {'it hangs' if opened.timed_out else found}"
        fix = "load it as a job does, in a `command` check"
    elif result.is_absent:
        code, says = "plugins.missing", "is missing"
        fix = _where(runtime, file) or f"ship it in the final stage, or set {plugin.source} only where it is mounted"
    elif lacking := [name for name in opened.missing if not is_the_hosts(name)]:
        says = f"needs {listing(lacking)}, which the loader does not find"
        fix = (
            _where(runtime, lacking[0]) or libraries.provider_of(lacking[0]) or f"ship {lacking[0]} in the final stage"
        )
    elif opened.symbols is not None:
        says = found = f"has no {plugin.entry_point} entry point"
        fix = "name the plugin's own library"
    elif not opened.refusal:
        says = f"ends the process that loads it, with {opened.ending}"
    effect = ", so NCCL does without it" if plugin.entry_point and opened.finished and not is_untold else ""
    return Finding(
        code=code,
        subject=plugin.source,
        severity="unknown" if is_untold else None,
        summary=f"{file}, which {plugin.source} names, {says}{effect}",
        expected=f"a library that loads: {' or '.join(plugin.candidates)}",
        found=found,
        fix=fix,
    )


def _where(runtime: Runtime, file: str) -> str | None:
    for path in runtime.session.ask(Locate(posixpath.basename(file))):
        if "/stubs/" not in path and path != file:
            folder = posixpath.dirname(path)
            return f"it is at {path}: " + ("name that" if "/" in file else f"add {folder} to ENV LD_LIBRARY_PATH")
    return None
