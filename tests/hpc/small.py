"""For tests that are about jobs and not about the image: one that takes no time to push or convert."""

import pytest

from tests.support.downloads import debian_packages


@pytest.fixture(scope="module")
def image(shelf, images):
    busybox = next(debian_packages("busybox-static").glob("**/bin/busybox")).read_bytes()
    dockerfile = 'FROM scratch\nCOPY busybox /bin/\nRUN ["/bin/busybox", "--install", "-s", "/bin"]'
    return shelf.push(images.build(dockerfile, {"busybox": busybox}), "small")


@pytest.fixture
def login(slurm, shelf):
    return shelf.signed_in(slurm.user.harness())
