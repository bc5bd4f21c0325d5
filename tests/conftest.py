"""The fixtures that tests share: `s`, a session on every engine of ENGINES in turn, and `tf`, the oracle."""

import os
import signal

import pytest
from hypothesis import settings

import tensorflow_hs as hs

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The oracle is TensorFlow's own kernels. On some CPUs it swaps in oneDNN's, which mishandle empty tensors.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
# A shell's background job ignores Ctrl-C, and so would the programs that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ENGINES = os.environ.get("ENGINES", "reference,auto").split(",")


@pytest.fixture(scope="session", autouse=True)
def _private_code_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORFLOW_HS_CACHE", str(tmp_path_factory.mktemp("code")))
        yield


@pytest.fixture(params=ENGINES)
def s(request):
    if request.param == "tensorflow" and request.node.get_closest_marker("numpy_engines"):
        pytest.skip("TensorFlow does not promise this")
    session = hs.open_session(engine=request.param)
    yield session
    session.close()


@pytest.fixture(scope="session")
def tf():
    return pytest.importorskip("tensorflow")
