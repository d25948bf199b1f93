"""The solvers' compiled inner loops.

- `path/` follows a penalised path, with the help of `cholesky.py` and `columns.py`.
- `refits.py` fits one model after another for a search, and `dual_bound.py` proves when one must lose.
- The `subset_` files and `perspective.py` search for best subsets. Start with `subset_tree.py`.
- `blas.py` lets them call BLAS and LAPACK, and `runtime/compiling.py` has the decorators that compile them.
"""
