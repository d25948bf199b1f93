"""A pickle made by regspec 0.2.0 looks here for `Fit` and `Fits`. Nothing else imports this module."""

from regspec.old_pickles import Fit, Fits, provide_released_names

__all__ = ["Fit", "Fits"]

provide_released_names()
