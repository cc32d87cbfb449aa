import pytest

import containers


@pytest.fixture(scope="session")
def images():
    containers.build_images()


@pytest.fixture
def network(images):
    network = containers.Network()
    yield network
    network.remove()
