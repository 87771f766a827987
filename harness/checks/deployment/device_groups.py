"""`device-groups`: the image's user is in the groups that own AMD's device nodes."""

from collections.abc import Iterator
from contextlib import closing
from typing import ClassVar

from harness.checks.base import Check, Context, Outcome, judged
from harness.checks.deployment.queries import Groups, Membership
from harness.model.report import Finding, Status
from harness.model.spec import Many, Text
from harness.model.units import listing
from harness.targets.protocol import Purpose
from harness.targets.queries import Entries

_NODES = ("/dev/kfd", "/dev/dri/renderD*")
_USUAL = ("video", "render")
_READ_AND_WRITE = 0o006


class DeviceGroupsCheck(Check):
    purpose: ClassVar[Purpose] = Purpose.WORK

    kind: str = "device-groups"
    groups: Many[Text] = ()

    def run(self, context: Context) -> Outcome:
        session, identity = context.session, context.session.identity
        if session.runs_as_the_caller:
            summary = "not checked: this target runs with the caller's groups, and not those of the image's user"
            return Outcome(Status.SKIPPED, summary, hint="run this check on Docker")
        member = self._own_groups(context)
        facts = {"uid": identity.uid, "groups": [gid for gid, _ in member.groups]}
        if identity.uid == 0:
            return Outcome(Status.PASSED, "root needs no group to open /dev/kfd", facts=facts)
        nodes = [node for pattern in _NODES for node in session.ask(Entries(pattern))]
        owners = {
            str(node.gid): f"which owns {node.path} here"
            for node in reversed(nodes)
            if node.mode & _READ_AND_WRITE != _READ_AND_WRITE and node.uid != identity.uid
        }
        wanted = {**dict.fromkeys(self.groups, "which owns the fleet's /dev/kfd"), **owners}
        held = {str(word) for group in member.groups for word in group if word is not None}
        if wanted or nodes:
            summary = f"{identity.name} is in {listing(wanted)}" if wanted else f"{nodes[0].path} needs no group here"
            return judged(list(_lacking(identity.name, wanted, held, member)), summary, facts=facts)
        # With no node and no word on the fleet, only the custom is left to go by.
        usual = [name for name in _USUAL if name in held]
        wanted = {} if usual else {"video or render": "one of which owns /dev/kfd on most hosts"}
        summary = f"{identity.name} is in {listing(usual)}; not checked: their gids on the fleet (no `groups` is named)"
        return judged(list(_lacking(identity.name, wanted, held, member)), summary, facts=facts)

    def _own_groups(self, context: Context) -> Membership:
        """Passthrough adds the nodes' groups by itself, which a deployment may not."""
        if context.has_gpu and context.session.is_container and context.open_session:
            with closing(context.open_session(Purpose.INSPECT)) as plain:
                return plain.ask(Groups(timeout=self.limit))
        return context.session.ask(Groups(timeout=self.limit))


def _lacking(user: str, wanted: dict[str, str], held: set[str], member: Membership) -> Iterator[Finding]:
    for group, why in wanted.items():
        if group not in held:
            gid = group if group.isdecimal() else "GID"
            yield Finding(
                code="device-groups.missing",
                subject=group,
                summary=f"{user} is not in the group {group}, {why}",
                expected="a member of that group: others get permission denied, and see no ROCm device",
                found=f"in {listing(f'{name} ({gid})' if name else str(gid) for gid, name in member.groups)}",
                fix=f"give jobs the host's gid (--group-add {gid}, supplementalGroups), or add the user in the image: "
                f"groupadd -g {gid} render && usermod -aG video,render. `stat -c %g /dev/kfd` on a node prints the gid",
            )
