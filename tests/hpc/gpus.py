"""Stand-ins for NVIDIA GPUs and their driver, which the real `apptainer --nv` finds through ldconfig."""

import os

from tests.support.drivers import standin_driver
from tests.support.hardware import nvidia_host


def give_gpus(harness, gpus):
    nvidia_host(harness, gpus)
    (nodes := harness.folder / "host/dev").mkdir()
    for name in ("ctl", *range(gpus)):
        (nodes / f"nvidia{name}").symlink_to(os.devnull)


def give_the_driver(harness):
    driver = harness.write("driver/libcuda.so.1", standin_driver("cuda"))
    listing = f"#!/bin/sh\necho '1 libs found'; echo '\tlibcuda.so.1 (libc6,x86-64) => {driver}'\n"
    harness.write("driver/ldconfig", listing.encode()).chmod(0o755)
    harness.env["PATH"] = f"{driver.parent}:{harness.env['PATH']}"
