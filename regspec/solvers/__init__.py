"""These numerical methods take a design and return coefficients. They know nothing of specs or reports.

- `likelihood/` fits given columns with no penalty: least squares, maximum likelihood and Firth's fit.
- `descent/` follows penalised paths, and `ridge/` has the shortcuts that only ridge allows.
- `components/` finds principal components and partial least squares.
- `search/` chooses among terms, step by step or exactly.
- `linalg/` and `kernels/` hold the linear algebra and the compiled loops beneath those.
- `path.py` has the types that they return.

A few words have one meaning throughout:

- A *term* is an item of the formula, and has one or more *columns*. A *kept* term is in every model and is
  never penalised. The others are *free*. An interaction's *margins* are the lower-order terms within it.
- A column is *aliased* if it is a linear combination of others.
- The *loss* is half the deviance, as a function of the linear predictor η. Its *residual* is minus its
  derivative in η, and its *curvature* is the second derivative, which is the working weight of IRLS.
- η has one part, or *equation*, for most responses, and several for classes. A family's `predictors` are its
  sets of slopes: one for each unordered class, and otherwise one that all equations share.
- A family is `quadratic` if its loss is least squares. It `interpolates` if rows can be *separated*: fitted
  ever better as coefficients grow without limit.
- A `Design` is `Rows` if it is in memory. Otherwise it is in parts, which can only be summed over.
"""
