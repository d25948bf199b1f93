"""This package has the shortcuts that ridge regression allows and other penalties do not.

Least squares has a closed form (`least_squares.py`), and a wide design can be exchanged for a square one
(`compression.py`). Start with `solver.py`, which chooses between these and the general path kernel. A sparse
design that is too large for either is solved over its rows (`row_space.py`).
"""
