"""This package searches over sets of terms.

A stepwise search is a `walk` over the `moves` that an estimator offers. Least squares reads them off an
`updated_qr`, maximum likelihood has `likelihood_moves`, and any other estimator `refitted_moves`.

An exact search (`subset_search`) pursues one of the `subset_goals` by branch and bound. It comes in the same
three kinds: `subset_least_squares`, `subset_likelihood` and `refitted_subsets`. `subset_ridge` is a search of
its own, for models with a ridge penalty.

Only a proof may prune any of them. Approximations decide the order of the work, and nothing else.
"""
