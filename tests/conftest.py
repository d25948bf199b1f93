"""The properties are seeded and quick. `--hypothesis-profile=long` tries many more, new each time."""

from hypothesis import HealthCheck, settings

# The first example may compile a solver, so nothing is judged by its time.
settings.register_profile(
    "quick",
    max_examples=24,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile("quick")
