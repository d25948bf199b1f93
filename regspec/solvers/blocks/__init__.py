"""Blocks of coefficients under a quadratic penalty whose strength is estimated: random effects and curves."""
