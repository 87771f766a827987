"""Takes the place of the checkout's fixtures that the kit cannot carry."""

import pytest


@pytest.fixture(scope="session")
def images() -> None:
    pytest.skip("needs a container engine and a network: run `make test-gpu` in a checkout")
