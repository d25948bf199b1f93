"""This package absorbs factors that every model has, so that their levels are never columns.

`projection.py` takes the levels out of any columns, which leaves the design of `within.py`. Least squares
does that once, and a Poisson fit (`poisson.py`) at each step. `rows.py` is the design that holds the factors.
"""
