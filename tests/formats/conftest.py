import shutil

import pytest

from tests.formats.make_samples import SAMPLES


@pytest.fixture
def samples(tmp_path):
    """A copy of the files that TensorFlow wrote, to damage at will."""
    return shutil.copytree(SAMPLES, tmp_path / "samples")
