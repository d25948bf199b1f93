"""An estimator fits given columns. `estimator.py` has the contract, and `catalogue.py` the list."""
