"""This package fits coefficients under a quadratic penalty of estimated strength: random
effects and curves."""
