from regspec.fits import Fits as Fits
