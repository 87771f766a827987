"""One image with something for every kind of check, in a registry with a password, for a user with no Docker."""

from dataclasses import dataclass

import pytest

from tests.support.apptainer import user  # noqa: F401
from tests.support.registry import Registry
from tests.support.servers import SERVER
from tests.support.slurm import slurm, slurm_node  # noqa: F401


@dataclass
class Shelf:
    registry: Registry
    images: object

    def push(self, image, word):
        """Returns its reference, which the engine then forgets."""
        api, name = self.images.client.api, f"{self.registry.address}/{word}"
        api.tag(image, name, "candidate")
        try:
            said = list(api.push(name, "candidate", auth_config=self.registry.auth, stream=True, decode=True))
        finally:
            api.remove_image(f"{name}:candidate", noprune=True)
        assert not [line for line in said if "error" in line], said
        return f"{name}:candidate"

    def signed_in(self, harness):
        harness.env["DOCKER_CONFIG"] = str(harness.write("docker/config.json", self.registry.docker_config()).parent)
        return harness


@pytest.fixture(scope="module")
def shelf(registry, images):
    return Shelf(registry, images)


@pytest.fixture(scope="module")
def in_engine(images):
    lines = """
        COPY server /usr/local/bin/
        RUN mkdir -p /data/own /tmp/left && echo 1 > /data/roots && echo 2 > /data/own/skys && echo 3 > /tmp/left/key \\
         && chown -R sky:sky /data/own && chmod 700 /data/own && ln -s own/skys /data/link && ln -s /data/own /shortcut
        ENV WORD=image
        WORKDIR /opt/app
        HEALTHCHECK CMD ["python3", "-c", "import socket; socket.create_connection(('localhost', 8000))"]
        ENTRYPOINT ["server"]
    """
    return images.derive(lines, {"server": SERVER})


@pytest.fixture(scope="module")
def image(shelf, images, in_engine):
    return shelf.push(images.derive("RUN mknod /data/null c 1 3", parent=in_engine), "app")
