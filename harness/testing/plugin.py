"""Loaded into every pytest run of whoever has installed us, so it adds options and nothing else until asked."""

import argparse

import pytest

_NEED_AN_IMAGE = ("gpu", "gpus", "accelerator", "set", "sync", "srun_arg")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("harness", "testinfra's `host` on a container booted by harness").addoption
    add("--harness-image", metavar="REF", help="Boots this image, and runs the tests against it.")
    add("--harness-scenario", metavar="FILE", help="Takes the image and the container's settings from a scenario.")
    add("--harness-target", metavar="TARGET", help="Where to boot: docker (the default), or any target of qualify.")
    add("--harness-srun-arg", metavar="OPTION", action="append", help="On Slurm: an option for srun. Repeatable.")
    add(
        "--harness-gpu",
        choices=("require", "auto", "off"),
        help="With `require`, a test marked gpu must pass. With `auto` (the default), they skip if there is no GPU.",
    )
    add("--harness-gpus", metavar="WHICH", help="all (the default), a count, or device=0,2.")
    add("--harness-accelerator", choices=("cuda", "rocm", "none"), help="Overrides the scenario's.")
    add("--harness-set", metavar="NAME=VALUE", action="append", help="Sets a variable of the scenario. Repeatable.")
    add("--harness-sync", metavar="ID", help="The uv-sync behind the `synced_venv` fixture, if there are several.")
    for name in ("bridge", "journal", "lifeline"):  # given by the `pytest` check, whose run has the container
        add(f"--harness-{name}", help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    def given(*names: str) -> list[str]:
        return [name for name in names if config.getoption(f"harness_{name}") is not None]

    if given("image", "scenario", "target", "bridge"):
        from harness.testing.activation import activate

        activate(config)
    elif stray := given(*_NEED_AN_IMAGE):  # testinfra would go on to test this machine
        raise pytest.UsageError(f"--harness-{stray[0].replace('_', '-')} needs --harness-image or --harness-scenario")
