import pytest

from tests.decoding.support import decode


@pytest.fixture(scope="session")
def bci(tmp_path_factory):
    """A model of three flickering lights, with rest as its idle class."""
    folder, trunks = tmp_path_factory.mktemp("bci"), "embedder.trunks=[canonical]"
    return decode(folder, "commands", "T3, T4, Pz, O1, O2", trunks, people=7, seconds=150)
