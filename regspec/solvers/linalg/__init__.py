"""Several solvers share this linear algebra: R factors, symmetric factorisations and block elimination."""
