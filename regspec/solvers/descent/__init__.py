"""This package solves penalised paths: the lasso, the elastic net, MCP, SCAD, and ridge with no closed form.

Start with `path_solver.py`. It poses a `PathProblem` (`problem.py`) from a loss (`kernel_loss.py`), and hands
that to the compiled path kernel in `solvers/kernels/path/`, through `driver.py`.
"""
