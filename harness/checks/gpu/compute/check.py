"""The order in which `gpu` works: the bare kernel, then each framework, then the collective."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.checks.base import Context, Outcome, judged
from harness.checks.code import Runtime, cannot_start
from harness.checks.gpu.compute import frameworks
from harness.checks.gpu.compute.causes import Blamed
from harness.checks.gpu.compute.exercise import (
    Device,
    Exercise,
    RunCollective,
    RunFramework,
    RunKernel,
    Told,
    Vendor,
)
from harness.checks.gpu.compute.kernel import KernelRun, Setting
from harness.checks.gpu.compute.keys import Framework, GpuKeys
from harness.checks.gpu.stack import ngc
from harness.model.errors import HarnessError, ImageFault, OutOfMemory
from harness.model.gpu_names import model_of
from harness.model.report import Finding, Status, Step
from harness.model.units import count, format_size, last_lines, listing
from harness.targets.devices import Nodes
from harness.targets.queries import Hardware, Scratch

_WORDS = 1024  # four blocks of threads
_SIDE = 16
_FIRST_CALL = {
    "cuda": "import ctypes; print('cuInit gives', ctypes.CDLL({library!r}).cuInit(0))",
    "rocm": "import ctypes; print('hipInit gives', ctypes.CDLL({library!r}).hipInit(0))",
}
_FIRST_USE = {
    "torch": "import torch; m = torch.ones(2, 2, device='cuda'); print(m @ m + m)",
    "cupy": "import cupy; print(cupy.ones(2).sum())",
    "jax": "import jax; print(jax.devices(), jax.numpy.ones(2).sum())",
    "onnxruntime": "import onnxruntime as o; print(o.__file__, o.get_available_providers())",
}


@dataclass
class _Work:
    """What one check has done so far."""

    runtime: Runtime
    python: str
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    log: str = ""
    rerun: str | None = None

    def ask(self, name: str, query: Exercise) -> Told:
        told = self.runtime.session.ask(query)
        if told.out_of_memory:
            raise OutOfMemory(f"the GPU check ({name})", last_lines(told.log))
        if not told.doing and not told.timed_out:
            raise cannot_start(self.runtime.session, self.python, told.start_error or told.log or told.ending)
        self.steps.append(Step(name=name, seconds=round(told.seconds, 4)))
        self.log += f"--- {name}: {'timed out' if told.timed_out else told.ending}\n{told.log}\n"
        return told

    def add(self, code: str, subject: str, faults: Iterator[Blamed], statement: str | None = None) -> bool:
        """True if there were none."""
        new = [fault.finding(code, subject) for fault in faults]
        if new and statement and not self.rerun:
            self.rerun = self.runtime.reproduce([self.python, "-c", statement])
        self.findings += new
        return not new


class GpuCheck(GpuKeys):
    @property
    def fewest_gpus(self) -> int:
        return max(self.count, 2 if self.collective else 1)

    def run(self, context: Context) -> Outcome:
        if not context.has_gpu or context.accelerator == "none":
            return Outcome(Status.SKIPPED, "needs a GPU, and none is attached", needs_gpu=True)
        runtime = self.runtime(context)
        python = _interpreter(runtime)
        runtime, compat = ngc.as_the_image_starts(context, runtime, self.limit)
        work = _Work(runtime, python)
        run = self._kernel(work, context.accelerator)
        devices, proven = run.told.devices, []
        kernel_ran = not work.findings
        if kernel_ran:
            unmet = self._unmet(devices, run.setting, context.accelerator, self._model(context))
            work.add("gpu.hidden", context.accelerator, unmet)
            # torch goes before its collective, so that a CPU build is named as one.
            names: tuple[Framework, ...] = (*self.frameworks, "torch") if self.collective else self.frameworks
            proven = [n for n in dict.fromkeys(names) if self._framework(work, n, context.accelerator, len(devices))]
        summary = f"a kernel gave the right numbers on {_described(devices)}"
        summary += "".join(f"; {name} {work.facts['frameworks'][name]['version']} too" for name in proven)
        if self.collective and "torch" in proven and len(devices) > 1:
            self._collective(work, len(devices))
            summary += "; and so did an all-reduce across them"
        if compat:
            summary += f"; with {compat}, which the image's entrypoint switches on"
        lacks_collective = self.collective and "collective" not in work.facts
        return judged(
            work.findings,
            summary,
            unchecked=Outcome(Status.SKIPPED, "the collective did not run") if lacks_collective else None,
            facts=work.facts,
            steps=work.steps if len(work.steps) > 1 else (),
            log=work.log,
            rerun=work.rerun,
            work_seconds=sum(step.seconds for step in work.steps),
            kernel_ran=kernel_ran,
        )

    def _kernel(self, work: _Work, accelerator: Vendor) -> KernelRun:
        session, runtime = work.runtime.session, work.runtime
        # New numbers each time, so that what an earlier run left in the GPU's memory cannot pass.
        words, factor = tuple(random.getrandbits(32) for _ in range(_WORDS)), random.randrange(3, 1 << 16)
        asked = RunKernel("kernel", work.python, runtime.env, accelerator, words, factor, timeout=self.limit)
        told = work.ask("kernel", asked)
        env = runtime.environment
        is_the_images = session.is_container and not session.runs_as_the_caller
        run = KernelRun(asked, told, Setting(env, session.ask(Nodes()), session.identity.name, is_the_images))
        library = told.library or ("libcuda.so.1" if accelerator == "cuda" else "libamdhip64.so")
        work.add(
            "gpu.kernel",
            accelerator,
            run.findings(),
            None if told.devices else _FIRST_CALL[accelerator].format(library=library),
        )
        in_its_name = re.search(r"libcuda\.so\.(\d{3}[.\d]+)$", library)
        driver = session.ask(Hardware())[accelerator].driver or (in_its_name and in_its_name[1])
        work.facts.update(
            python=work.python,
            python_version=told.python_version,
            library=told.library,
            api_version=told.version,
            devices=[
                {
                    **device.model_dump(include={"index", "architecture", "memory", "uuid"}),
                    "name": device.name or device.architecture or "unknown",
                    "driver": driver,
                    "verified": list(device.values or ()) == asked.expected(device.index),
                }
                for device in told.devices
            ],
        )
        return run

    def _model(self, context: Context) -> str | None:
        """By their PCI id, if a `name` is asked for and all the GPUs are alike."""
        gpus = context.session.ask(Hardware())[context.accelerator].gpus if self.name else ()
        models = {model_of(gpu.pci_id) for gpu in gpus}
        return models.pop() if len(models) == 1 else None

    def _unmet(
        self, devices: Sequence[Device], setting: Setting, accelerator: Vendor, model: str | None
    ) -> Iterator[Blamed]:
        """The wrong hardware says nothing against the image."""
        fix = "use a runner that has it, or pick other GPUs with --gpus"
        if len(devices) < (least := max(self.count, 2 if self.collective else 1)):
            expected = f"at least {count(least, 'GPU')}" + (", for a collective" if least > self.count else "")
            summary = f"the driver lists {count(len(devices), 'GPU')}, and the check needs {least}"
            if setting.is_container and (hiding := setting.filters(accelerator)):
                fix_env = "take it out of the image and the scenario, and pick GPUs with --gpus"
                yield Blamed("image", f"{summary}: {hiding} hides any others", expected, _described(devices), fix_env)
            else:
                yield Blamed("runner", summary, expected, _described(devices), fix)
        for device in devices:
            if self.min_memory and (device.memory or 0) < self.min_memory:
                has, needs = format_size(device.memory or 0), format_size(self.min_memory)
                summary = f"{device.label} has {has} of memory, and the check needs {needs}"
                yield Blamed("runner", summary, f"at least {self.min_memory} bytes", f"{device.memory} bytes", fix)
            names = [name for name in (device.name, device.architecture, model) if name]
            if self.name and not any(re.search(self.name, name) for name in names):
                found = ", ".join(names)
                yield Blamed("runner", f"{device.label} is not /{self.name}/", f"a GPU named /{self.name}/", found, fix)

    def _framework(self, work: _Work, name: Framework, accelerator: Vendor, devices: int) -> bool:
        matrix = tuple(tuple(random.choices(range(8), k=_SIDE)) for _ in range(_SIDE))
        env = work.runtime.env
        asked = RunFramework("framework", work.python, env, name, accelerator, devices, matrix, timeout=self.limit)
        told = work.ask(name, asked)
        passed = work.add("gpu.framework", name, frameworks.of_framework(asked, told), _FIRST_USE[name])
        work.facts.setdefault("frameworks", {})[name] = {
            "version": told.version,
            "file": told.library,
            "places": [device.place for device in told.devices],
            "verified": passed,
        }
        return passed

    def _collective(self, work: _Work, devices: int) -> None:
        vector, file = tuple(random.choices(range(1, 100), k=64)), f"{work.runtime.session.ask(Scratch())}/ranks"
        asked = RunCollective("collective", work.python, work.runtime.env, devices, vector, file, timeout=self.limit)
        passed = work.add("gpu.collective", "torch", frameworks.of_collective(asked, work.ask("collective", asked)))
        work.facts["collective"] = {"ranks": devices, "verified": passed}


def _interpreter(runtime: Runtime) -> str:
    try:
        return runtime.interpreter()
    except ImageFault as fault:  # an image can work without Python
        fix = "run the image's own GPU program in a `command` check with `needs_gpu: true`"
        raise HarnessError(f"could not tell: the check needs Python, and {fault.message}", fix) from None


def _described(devices: Sequence[Device]) -> str:
    kinds = (f"{d.name or 'unnamed'} ({d.architecture}, {format_size(d.memory or 0)})" for d in devices)
    return f"{count(len(devices), 'GPU')}: {listing(dict.fromkeys(kinds))}"
