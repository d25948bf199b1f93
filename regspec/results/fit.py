"""A pickle made by regspec 0.1.0 looks here for `Fit`. Nothing else imports this module."""

from importlib import import_module

Fit = import_module("regspec.fits").Fit
