import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("PGM_GAZE_DATA")
    if not directory:
        pytest.skip("set PGM_GAZE_DATA to the directory that holds the public data sets")
    return Path(directory)


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGM_GAZE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def deep():
    if not os.environ.get("PGM_GAZE_TEST_DEEP"):
        pytest.skip("run `make test-deep`, which installs PyTorch and downloads weights")
