"""All else that takes a target takes Slurm, with its options."""

import sys

from tests.hpc.small import image, login

__all__ = ["image", "login"]

TIME = "--time=7"


def last_job(slurm):
    return slurm.root("squeue", "-h", "--states=all", "--sort=-i", "-o", "%i %j %l").splitlines()[0].split()


def test_init_writes_a_scenario_that_the_python_api_runs(slurm, login, image):
    written = login.run("init", "--image", image, "--target", "slurm:cpu", f"--srun-arg={TIME}").expect(0).stdout
    assert "harness qualify --target slurm:cpu" in written
    assert last_job(slurm)[2] == "7:00"
    login.write("harness.yaml", written)
    call = "r = harness.qualify(target='slurm:cpu', srun_args=['-t8'], only=['config']); print(r.checks[0].status)"
    said = slurm.user.output(sys.executable, "-c", f"import harness; {call}", env=login.env, cwd=login.folder)
    assert (said.strip(), last_job(slurm)[2]) == ("passed", "8:00")


def test_pytest_plugin(slurm, login, image):
    login.write("test_it.py", f"def test_it(host): assert host.check_output('id -u') == '{slurm.user.uid}'")
    options = (f"--harness-image={image}", "--harness-target=slurm", f"--harness-srun-arg={TIME}")
    said = slurm.user.output(sys.executable, "-m", "pytest", *options, env=login.env, cwd=login.folder)
    assert "1 passed" in said
    assert last_job(slurm)[2] == "7:00"
