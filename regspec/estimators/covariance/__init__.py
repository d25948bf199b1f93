"""The covariance of an estimate under the sampling of its rows. `rule.py` chooses among the estimates."""
