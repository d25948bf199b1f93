"""regspec: variable selection and regularised regression from one line."""
