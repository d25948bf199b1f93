"""Unpenalised fits: least squares, Newton's method, separation and Firth's correction."""
