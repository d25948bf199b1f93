"""Methods that choose whole terms: best subset and the stepwise family."""
