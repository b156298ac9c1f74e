import gc
import signal

import pytest
from hypothesis import HealthCheck, settings

from ddcos.cli.terminal import hostnames

# As in the daemons: with the default, collection takes an eighth of the tests' CPU.
gc.set_threshold(50_000, 20, 20)

# A run in the background or under nohup ignores these, and so would the processes that tests interrupt.
for number, default in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, default)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SLOW = (
    "tests/lab/chaos/test_chaos.py",
    "tests/lab/test_pod.py",
    "tests/manual/test_guides.py",
    "tests/lab/test_operations.py",
    "tests/lab/runtime/",
    "tests/lab/schedulers/",
    "tests/lab/realhosts/test_borders.py",
    "tests/lab/chaos/test_convergence.py",
    "tests/lab/chaos/test_pod_restart.py",
    "tests/lab/sim/test_engine.py::test_closed_forms",
    "tests/lab/test_site.py",
    "tests/lab/realhosts/test_servers.py",
    "tests/lab/rehearsal/test_rehearse_command.py",
    "tests/controller/provisioning/test_replacement.py",
    "tests/deploy/test_monitoring.py",
    "tests/controller/api/web/test_views.py",
    "tests/controller/api/web/test_page.py",
    "tests/controller/api/web/test_faults.py",
    "tests/deploy/test_compose.py",
    "tests/controller/rollout/test_recovery.py",
    "tests/controller/api/test_api.py::test_schemathesis",
    "tests/controller/cluster/test_replicas.py",
    "tests/controller/cluster/test_wall_clock.py",
    "tests/ddcos/sdk/syncd/test_random_histories.py",
)
"""What `make test` leaves to `make test-slow`, so that it stays within ten minutes on two cores."""
LONGEST_FIRST = (*SLOW, "tests/lab/", "tests/manual/", "tests/deploy/", "tests/controller/")


def pytest_configure(config):
    # xdist would begin with the files that have the most tests, and so end on a lone long one.
    config.option.loadscopereorder = False


@pytest.hookimpl(tryfirst=True)  # before `-m` looks at the marks
def pytest_collection_modifyitems(items):
    """The run ends on short files, so that the workers finish together."""

    def rank(item):
        places = (place for place, path in enumerate(LONGEST_FIRST) if item.nodeid.startswith(path))
        return next(places, len(LONGEST_FIRST))

    items.sort(key=rank)
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def unnamed_output():
    """A client that a test uses tells the terminal its fabric's host names, as it would for a command."""
    hostnames.set(None)


@pytest.fixture(autouse=True, scope="session")
def own_configuration_folder(tmp_path_factory):
    """`ddcos backup` keeps a passphrase there, and tests must not touch the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("configuration")))
        yield
