"""The sweep draws jobs at random, so that there is no list to tune to. benchmarks/README.md describes it."""
