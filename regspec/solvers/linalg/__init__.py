"""Linear algebra that several solvers share: R factors, symmetric factorisations and block elimination."""
