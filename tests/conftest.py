import os
from importlib.metadata import version
from pathlib import Path

import pytest

from diffperf.cli.main import manage_memory_lazily

manage_memory_lazily()

# XLA's optimiser takes minutes over the loop and the scaler, which then run for moments. The
# environment carries this to the processes that tests start.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if version("jaxlib").startswith("0.10."):  # a flag that XLA does not know is fatal
    os.environ["XLA_FLAGS"] = (
        f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_use_fusion_emitters=false"
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the user's cache out of the tests. DIFFPERF_TEST_CACHE names a folder to reuse."""
    base = tmp_path_factory.getbasetemp()
    of_run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # workers compile once
    folder = os.environ.get("DIFFPERF_TEST_CACHE") or of_run / "diffperf"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIFFPERF_CACHE", str(folder))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Real traces and Accel-Sim configurations, which are kept outside the repository."""
    folder = os.environ.get("DIFFPERF_TEST_DATA")
    if not folder:
        pytest.skip("DIFFPERF_TEST_DATA names no folder")
    return Path(folder)


@pytest.fixture(scope="session")
def example_result(private_cache):
    import diffperf

    return diffperf.simulate()
