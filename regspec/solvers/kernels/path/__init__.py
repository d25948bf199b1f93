"""The path kernel, which minimises a loss plus a penalty at each of a falling sequence of λ.

Start with `follow.py`, which has the algorithm as numbered steps, and `working_set.py`, which has its data.
Every tuning constant is in `constants.py`. Python calls the kernel from `solvers/descent/driver.py`.
"""
