from pathlib import Path

import pytest

import containers


@pytest.fixture(scope="session")
def images():
    containers.build_images()


@pytest.fixture(scope="session")
def salt_host_image(images):
    containers.docker("build", "--tag", containers.SALT_HOST, Path(__file__).parent / "salt_host")


@pytest.fixture
def network(images):
    network = containers.Network()
    yield network
    network.remove()
