"""This package times regspec beside its peers. `python -m benchmarks --help` lists the options."""
