"""Every method is given the same numerical problem: a family, terms, rows and cross-products."""
