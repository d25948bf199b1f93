"""This package makes unpenalised fits of given columns.

`unpenalised.fit_columns` is the way in for least squares and maximum likelihood. It drops the columns that
`aliasing` finds, maximises a `regression` by `newton`, and asks `separation` whether the maximum exists.
`firth.fit_firth` is the way in for Firth's fit, whose limits come from `profile`.
"""
