"""This package makes unpenalised fits under Huber's loss and the pinball loss. Nothing here is compiled.

`linear_problem.py` poses a fit. `clipped.py` minimises Huber's loss, and `simplex.py` the pinball loss.
`signs.py` adds positive= and negative= to either. `pilot.py` finds the scale that all candidates share.
"""
