"""Every kind of check, by the name that a scenario gives it. A kind is loaded only when it is used."""

from functools import cache
from pkgutil import resolve_name

from harness.checks.base import Check

KINDS = {
    "file": "file:FileCheck",
    "tree": "tree:TreeCheck",
    "config": "config:ConfigCheck",
    "command": "command:CommandCheck",
    "licenses": "licenses:LicensesCheck",
    "uv-lock": "uv_lock:UvLockCheck",
    "uv-sync": "uv_sync.check:UvSyncCheck",
    "imports": "imports.check:ImportsCheck",
    "packages": "packages.check:PackagesCheck",
    "elf": "elf.check:ElfCheck",
    "gpu": "gpu.check:GpuCheck",
    "gpu-arch": "gpu_arch.check:GpuArchCheck",
    "gpu-stack": "gpu_stack.check:GpuStackCheck",
    "pytest": "pytest_suite.check:PytestCheck",
    "entrypoint": "entrypoint.check:EntrypointCheck",
    "credentials": "credentials.check:CredentialsCheck",
    "user": "deployment.user:UserCheck",
    "restricted": "deployment.restricted:RestrictedCheck",
    "shm": "deployment.shm:ShmCheck",
    "device-groups": "deployment.device_groups:DeviceGroupsCheck",
}


@cache
def kind_named(name: str) -> type[Check]:
    kind: type[Check] = resolve_name(f"{__package__}.{KINDS[name]}")
    return kind
