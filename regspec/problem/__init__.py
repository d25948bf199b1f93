"""The numerical problem that every method is given: family, terms, rows and cross-products."""
