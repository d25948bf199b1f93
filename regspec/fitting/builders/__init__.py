"""A builder turns a clause into its method. Each imports its own solvers, so a run loads only those."""
