"""An estimate's covariance depends on how its rows were sampled. `rule.py` chooses among the kinds."""
