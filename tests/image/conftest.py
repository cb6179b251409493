"""The checks of the image "stepwell" need root, so only ./dev image runs them."""

import pytest
from container import Image


@pytest.fixture(scope="session")
def image():
    image = Image("stepwell")
    yield image
    image.remove()


@pytest.fixture
def volume(image, tmp_path):
    return image.make_volume(tmp_path / "volume")
