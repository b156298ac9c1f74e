import gc

from hypothesis import HealthCheck, settings

# As in the daemons: with the default, collection takes an eighth of the tests' CPU.
gc.set_threshold(50_000, 20, 20)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
