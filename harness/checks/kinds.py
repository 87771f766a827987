"""Every kind of check, by the name that a scenario gives it. A kind is loaded only when it is used."""

from functools import cache
from pkgutil import resolve_name

from harness.checks.base import Check

KINDS = {
    "file": "harness.checks.files.file:FileCheck",
    "tree": "harness.checks.files.tree:TreeCheck",
    "config": "harness.checks.workload.config:ConfigCheck",
    "command": "harness.checks.workload.command:CommandCheck",
    "licenses": "harness.checks.files.licenses:LicensesCheck",
    "size": "harness.checks.size.check:SizeCheck",
    "baseline": "harness.checks.baseline.check:BaselineCheck",
    "uv-lock": "harness.checks.uv.lock:UvLockCheck",
    "uv-sync": "harness.checks.uv.sync.check:UvSyncCheck",
    "imports": "harness.checks.python.imports.check:ImportsCheck",
    "packages": "harness.checks.python.packages.check:PackagesCheck",
    "elf": "harness.checks.native.elf.check:ElfCheck",
    "plugins": "harness.checks.native.plugins.check:PluginsCheck",
    "gpu": "harness.checks.gpu.compute.check:GpuCheck",
    "gpu-arch": "harness.checks.gpu.arch.check:GpuArchCheck",
    "gpu-stack": "harness.checks.gpu.stack.check:GpuStackCheck",
    "jit": "harness.checks.gpu.jit.check:JitCheck",
    "pytest": "harness.checks.pytest.check:PytestCheck",
    "entrypoint": "harness.checks.workload.entrypoint.check:EntrypointCheck",
    "start": "harness.checks.workload.start.check:StartCheck",
    "port": "harness.checks.workload.running.port:PortCheck",
    "process": "harness.checks.workload.running.process:ProcessCheck",
    "http": "harness.checks.workload.running.http:HttpCheck",
    "account": "harness.checks.files.account:AccountCheck",
    "todo": "harness.checks.todo:TodoCheck",
    "credentials": "harness.checks.files.credentials.check:CredentialsCheck",
    "user": "harness.checks.deployment.user:UserCheck",
    "restricted": "harness.checks.deployment.restricted:RestrictedCheck",
    "shm": "harness.checks.deployment.shm:ShmCheck",
    "device-groups": "harness.checks.deployment.device_groups:DeviceGroupsCheck",
}
# Of the kinds whose code is slow to import, a base class that has all their keys.
KEYS = {
    "uv-sync": "harness.checks.uv.sync.keys:UvSyncKeys",
    "imports": "harness.checks.python.imports.keys:ImportsKeys",
    "elf": "harness.checks.native.elf.keys:ElfKeys",
    "gpu": "harness.checks.gpu.compute.keys:GpuKeys",
    "gpu-arch": "harness.checks.gpu.arch.keys:GpuArchKeys",
    "gpu-stack": "harness.checks.gpu.stack.keys:GpuStackKeys",
    "entrypoint": "harness.checks.workload.entrypoint.keys:EntrypointKeys",
    "credentials": "harness.checks.files.credentials.keys:CredentialsKeys",
}


@cache
def kind_named(name: str) -> type[Check]:
    kind: type[Check] = resolve_name(KINDS[name])
    return kind


def keys_named(name: str) -> type[Check]:
    """Enough of a kind to validate a check, though perhaps not to run it."""
    keys: type[Check] = resolve_name(KEYS.get(name, KINDS[name]))
    return keys
