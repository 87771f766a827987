"""`--target slurm[:PARTITION]`: Apptainer in one Slurm job. The image is converted first, while no GPU is held."""

import platform

from harness.model.errors import HarnessError, InputError
from harness.model.units import count
from harness.targets.apptainer.node import Node
from harness.targets.apptainer.target import ApptainerTarget
from harness.targets.base import Job
from harness.targets.slurm import commands, options, partitions
from harness.targets.slurm.allocation import Allocation


class SlurmTarget(ApptainerTarget):
    takes_srun_args = True

    @classmethod
    def validate(cls, job: Job) -> None:
        if job.request.gpus.names:
            raise InputError("Slurm picks a job's GPUs itself", "give only a count, as in --gpus 2")
        options.require_usable(options.as_words(job.request.srun_args))
        super().validate(job)

    def _node(self) -> Allocation:
        job, request = self._job, self._job.request
        partition, given = request.target.partition(":")[2] or None, options.as_words(request.srun_args)
        with self._journal.step("connect") as step:
            commands.version()
            usable = partitions.survey(partition)
            most = max((each.most_gpus for each in usable), default=0)
            step.text = f"{', '.join(each.name for each in usable)}: up to {count(most, 'GPU')} on a node"
        if job.gpus > most > 0:
            message = f"the run needs {count(job.gpus, 'GPU')}, and no node of the partition has more than {most}"
            raise HarnessError(message, "use another partition")
        gpus = job.gpus if most else 0
        resources = options.resources(partition, gpus, job.container, given)
        has_gpus = bool(gpus) or options.asks_for_gpus(given)
        return Allocation(self._start.run_id, resources, has_gpus, request.stall_seconds, self._journal)

    def _reach(self, node: Node, needed: list[str]) -> None:
        sources = [str(mount.source) for mount in self._job.container.mounts if mount.source]
        with self._journal.step("queue") as step:
            node.open([*needed, *sources])
            name, job, partition = map(node.facts.get, ("SLURMD_NODENAME", "SLURM_JOB_ID", "SLURM_JOB_PARTITION"))
            self._learn(node=name, job=job, partition=partition)
            step.text = f"Slurm job {job} runs on {name}, in {partition}"
        if file := node.facts.get("unreadable"):
            fix = "keep it on a filesystem that the nodes share; APPTAINER_CACHEDIR says where converted images go"
            raise HarnessError(f"{name} cannot read {file}", fix)
        if (machine := node.facts["machine"]) != platform.machine():
            fix = "run the harness on a machine of the node's architecture"
            raise HarnessError(f"{name} is {machine}, and the image was converted for {platform.machine()}", fix)
