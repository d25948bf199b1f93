"""Standard errors, tests and limits."""
