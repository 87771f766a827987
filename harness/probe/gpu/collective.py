"""The program that sums a vector across the devices through torch, with one process each, as a job does."""

from __future__ import annotations

import os
import signal
import sys

from .events import describe, numbers, tell


def main(count: int, vector: tuple[int, ...], meeting_place: str) -> None:
    os.environ.setdefault("NCCL_DEBUG", "WARN")  # without it, NCCL does not say what went wrong
    tell(doing="all_reduce")
    ranks = {}
    for rank in range(count):
        process = os.fork()  # before torch is imported: a CUDA context does not survive a fork
        if not process:
            os._exit(_run_rank(rank, count, vector, meeting_place))
        ranks[process] = rank
    while ranks:
        process, status = os.wait()
        rank = ranks.pop(process)
        if status:
            tell(index=rank, status=-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
            for other in ranks:  # they would wait for it until the timeout
                os.kill(other, signal.SIGKILL)
                os.waitpid(other, 0)
            return


def _run_rank(rank: int, count: int, vector: tuple[int, ...], meeting_place: str) -> int:
    try:
        torch = __import__("torch.distributed")
        tell(version=str(torch.__version__))
        torch.cuda.set_device(rank)
        # ROCm's RCCL goes by the same name.
        torch.distributed.init_process_group("nccl", init_method=f"file://{meeting_place}", rank=rank, world_size=count)
        mine = torch.tensor([value * (rank + 1) for value in vector], dtype=torch.float32, device=f"cuda:{rank}")
        torch.distributed.all_reduce(mine)
        tell(index=rank, place=mine.device.type, values=numbers(mine.tolist()))
        torch.distributed.barrier()  # a rank that left early would break the others' last transfer
    except BaseException as error:
        tell(index=rank, exception=describe(error))
        sys.stderr.flush()
        return 1
    return 0
