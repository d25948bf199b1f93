"""Under missing=multiple, the gaps get draws that agree with the model (Bartlett and others, 2015).

A gap's value has the density p(x | the other predictors) × f(response | all the predictors). The first factor
is `covariate_model.py` and the second `outcome_model.py`. `chain.py` draws from their product, and
`drawing.py` makes the imputations of a sample or of a training set.
"""
