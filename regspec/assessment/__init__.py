"""How far a chosen model can be trusted: standard errors, validation and comparison."""
