"""Ways to estimate a model of given columns. `estimator.py` has the contract, and `catalogue.py` the list."""
