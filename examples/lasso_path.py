"""Fit a lasso, predict from it, and draw its path: python examples/lasso_path.py [PICTURE]"""

import sys
from pathlib import Path

import pandas as pd

import regspec

patients = pd.read_csv(Path(__file__).parent / "data" / "diabetes.csv")
training, new = patients.iloc[:400], patients.iloc[400:]

fit = regspec.fit("progression ~ . | penalty=lasso(criterion=cv(10, rule=1se))", training)
print(fit)

print(f"\nOn {len(new)} patients that the fit has not seen:")
print(fit.evaluate(new).round(3).to_string())

fit.plot("path").savefig(sys.argv[1] if len(sys.argv) > 1 else "lasso_path.png")
