"""Judges the bare kernel's run, and tells a broken runner from a broken image."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from harness.checks.gpu.compute.causes import Blame, Blamed, causes, difference
from harness.checks.gpu.compute.exercise import Failure, RunKernel, Told
from harness.model.units import format_duration, last_lines, listing
from harness.targets.devices import Node, filters

_WORKS = "a kernel that gives the right numbers on each GPU"
_NO_DEVICE = 100  # in both APIs
_DO_NOT_SHIP = "take the driver's libraries out of the image, or off the loader's path: the host supplies its own"
_ONE_ROCM = "install a whole ROCm release that supports this GPU: libamdhip64, libhiprtc and libamd_comgr"
_SICK = "take the runner out of service, and read its dmesg"


@dataclass(frozen=True)
class Setting:
    """Where the kernel ran."""

    env: Mapping[str, str]
    nodes: Mapping[str, Node]
    user: str
    is_container: bool  # if not, the variables and the groups came from a scheduler

    @property
    def owner_of_env(self) -> Blame:
        return "image" if self.is_container else "runner"

    def filters(self, accelerator: str) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in filters(accelerator, self.env).items())


@dataclass(frozen=True)
class KernelRun:
    asked: RunKernel
    told: Told
    setting: Setting

    def findings(self) -> Iterator[Blamed]:
        told = self.told
        if told.failure:
            yield self._cannot_begin(told.failure)
        elif told.finished and not told.exception and not told.devices:
            yield self._cannot_begin(Failure(kind="code", call="the device count", code=_NO_DEVICE))
        for device in told.devices:
            if device.failure:
                finding = self._failed(device.failure)
                yield self._if_overridden(replace(finding, summary=f"{device.label}: {finding.summary}"))
            elif device.values is None:
                if told.finished and not told.exception:
                    yield Blamed("runner", f"{device.label} gave no answer", _WORKS, "", "run it again")
            elif wrong := difference(device.values, self.asked.expected(device.index)):
                idle = list(device.values) == list(self.asked.words)
                how = "reported success, and ran nothing" if idle else "computed wrong numbers"
                yield self._if_overridden(Blamed("runner", f"{device.label} {how}", _WORKS, wrong, _SICK))
        if told.exception:
            fix = "the check needs a Python with ctypes: install libpython3-stdlib, or name another with `python`"
            fix = fix if "ctypes" in told.exception or "libffi" in told.exception else "see the log"
            yield Blamed("runner", f"could not tell: {told.exception}", _WORKS, last_lines(told.log), fix)
        elif not told.finished:
            yield self._if_overridden(self._cut_short())

    def _cannot_begin(self, failure: Failure) -> Blamed:
        finding, setting = self._failed(failure), self.setting
        if failure.kind != "code" or finding.blame == "image":
            return finding
        mine = "/dev/nvidia" if self.asked.accelerator == "cuda" else ("/dev/kfd", "/dev/dri/")
        denied = {
            path: node for path, node in setting.nodes.items() if path.startswith(mine) and node.state == "denied"
        }
        if denied:
            gids = listing(sorted({str(node.gid) for node in denied.values()}))
            fix = (
                f"make them mode 660, and give the job their group by number ({gids}): --group-add, supplementalGroups"
            )
            summary = f"{setting.user} may not open {listing(denied)}"
            return Blamed("runner", summary, "device nodes that the user can read and write", finding.summary, fix)
        if failure.code in (_NO_DEVICE, _NO_DEVICE + 1) and (hiding := setting.filters(self.asked.accelerator)):
            fix = "take it out of the image and the scenario, and pick GPUs with --gpus"
            summary = f"no GPU is visible with {hiding}"
            return Blamed(setting.owner_of_env, summary, "at least one GPU", finding.summary, fix)
        return self._if_overridden(finding)

    def _failed(self, failure: Failure) -> Blamed:
        if failure.kind == "absent":
            return self._absent(failure.call)
        if failure.kind == "unloadable":
            fix = _ONE_ROCM if self.asked.accelerator == "rocm" else f"{_DO_NOT_SHIP}, which needs glibc"
            return Blamed("image", f"{failure.call} cannot be loaded: {failure.text}", _WORKS, failure.text, fix)
        if failure.kind == "symbol":
            return self._of_the_library(f"{self.told.library} has no {failure.call}", "", "update the driver")
        if failure.kind == "unknown target":
            summary = "could not tell which gfx target it is"
            return Blamed("runner", summary, _WORKS, "", f"please report this, with ROCm {self.told.version}")
        if failure.call.startswith("hiprtc"):
            summary = f"the image's hiprtc cannot compile for it: {failure.call} gave error {failure.code}"
            return Blamed("image", summary, _WORKS, last_lines(failure.text), _ONE_ROCM)
        table = causes().cuda if self.asked.accelerator == "cuda" else causes().rocm
        if not (known := table.get(failure.code or 0)):
            fix = "look the code up in the vendor's header, and read the runner's dmesg"
            return Blamed("runner", f"{failure.call} gave error {failure.code}", _WORKS, self._found(), fix)
        summary = f"{known.cause} ({failure.call} gave {known.name}, {failure.code})"
        if known.blame == "library":
            return self._of_the_library(summary, self._found(), known.fix)
        return Blamed(known.blame, summary, _WORKS, self._found(), known.fix)

    def _absent(self, library: str) -> Blamed:
        if library == "libamdhip64.so":
            fix = "install ROCm's HIP runtime in the image, or put it on `library_path`: the host injects no library"
            return Blamed("image", "there is no HIP runtime (libamdhip64.so)", "a HIP runtime", "", fix)
        if library == "libhiprtc.so":  # a job with precompiled kernels can do without it
            fix = "install hiprtc beside libamdhip64, or put it on `library_path`"
            return Blamed("runner", "could not tell: there is no libhiprtc.so to compile the kernel", _WORKS, "", fix)
        expected = "the host's libcuda.so.1 on the loader's path"
        if path := self.told.off_the_path:
            fix = f"add {path.rpartition('/')[0]} to the image's LD_LIBRARY_PATH"
            return Blamed("image", f"the driver is at {path}, where the loader does not look", expected, "", fix)
        capabilities = self.setting.env.get("NVIDIA_DRIVER_CAPABILITIES")
        if capabilities and not {"compute", "all"} & {word.strip() for word in capabilities.split(",")}:
            summary = f"there is no libcuda.so.1, since NVIDIA_DRIVER_CAPABILITIES={capabilities} leaves out `compute`"
            return Blamed("image", summary, expected, "", "set NVIDIA_DRIVER_CAPABILITIES=compute,utility")
        fix = "install the driver's compute libraries on the runner, and check the toolkit: nvidia-container-cli list"
        return Blamed("runner", "the runner gave its GPUs, but no driver library (libcuda.so.1)", expected, "", fix)

    def _cut_short(self) -> Blamed:
        told = self.told
        where = f"{told.doing}" + "".join(f" on {device.label}" for device in told.devices if device.index == told.on)
        said = last_lines(told.log.partition("\nExtension modules:")[0], 8)
        if told.timed_out:
            summary = f"{where} hangs: no answer within {format_duration(self.asked.timeout)}"
            return Blamed("runner", summary, _WORKS, said, f"{_SICK}; if it is only slow, raise `timeout`")
        summary = f"{where} crashed with {told.ending}"
        if told.status != -9 and (told.doing or "").startswith(("hiprtc", "dlopen(libhiprtc", "dlopen(libamdhip")):
            return Blamed("image", summary, _WORKS, said, _ONE_ROCM)  # as it does for a target that it does not know
        if told.status != -9 and self.asked.accelerator == "cuda":
            return self._of_the_library(summary, said, _SICK)
        return Blamed("runner", summary, _WORKS, said, _SICK)

    def _of_the_library(self, summary: str, found: str, fix_for_the_runner: str) -> Blamed:
        if self.asked.accelerator == "rocm":
            return Blamed("image", summary, _WORKS, found, _ONE_ROCM)
        if self._driver_is_the_images:
            return Blamed("image", f"{summary}; {self.told.library} comes from the image", _WORKS, found, _DO_NOT_SHIP)
        return Blamed("runner", summary, _WORKS, found, fix_for_the_runner)

    @property
    def _driver_is_the_images(self) -> bool:
        mount = self.told.library_mount
        if not mount:
            return False
        # The toolkit may mount the image's own forward-compatibility driver over the host's.
        if "/compat/" in f"{mount.source} {self.told.library}":
            return True
        return mount.point == "/" and (self.setting.is_container or "overlay" in mount.type)

    def _if_overridden(self, finding: Blamed) -> Blamed:
        """A GPU that is told to pass for another one faults, hangs and miscounts while being well."""
        value = self.setting.env.get("HSA_OVERRIDE_GFX_VERSION")
        if self.asked.accelerator != "rocm" or not value:
            return finding
        return replace(
            finding,
            blame="image" if "image" in (finding.blame, self.setting.owner_of_env) else "runner",
            summary=f"{finding.summary}, with HSA_OVERRIDE_GFX_VERSION={value}",
            fix=f"unset HSA_OVERRIDE_GFX_VERSION; if that does not help, {finding.fix}",
        )

    def _found(self) -> str:
        version = f", version {self.told.version}" if self.told.version else ""
        return f"{last_lines(self.told.log, 6)}\nthe library is {self.told.library}{version}".strip()
