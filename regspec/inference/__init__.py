"""Inference gives a fitted model its standard errors, tests and limits."""
