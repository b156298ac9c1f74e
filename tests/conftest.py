import gc
import signal

from hypothesis import HealthCheck, settings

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
