"""regspec refuses at once any input past these sizes. Each is well above real use."""

SPEC_CHARACTERS = 2_000_000
NESTING = 50
MODELS = 1_000
LIST_LENGTH = 10_000  # values in a grid, list or range
CANDIDATES = 100_000  # values of alpha times values of lambda
RESAMPLES = 100_000  # folds times repeats, rows under loo, or bootstraps
LISTED_MODELS = 10_000  # under top= or within=
PAIRS = 10_000  # of halves, in stability selection
IMPUTATIONS = 1_000
IMPUTED_LEVELS = 50  # of a factor with gaps, under missing=multiple
LEVELS_WITH_LIMITS = 2_000  # of absorbed factors, for the limits of a prediction
CLASSES = 200  # of a response
EFRON_EVENTS = 50_000_000  # with their counts, since each is a factor of the likelihood
MATCHED_SET = 1_000  # observations in a set that has both several cases and several controls
MATCHED_PAIRS = 50_000_000  # the sum of the squared sizes of such sets
POLYNOMIAL_DEGREE = 30
SPLINE_DEGREE = 10
SPLINE_DF = 500
INTERVALS = 10_000  # in cut()
INTERACTION_TERMS = 100_000
INTERACTION_ORDER = 12
TERMS = 2_000_000
CODED_COLUMNS = 500_000  # from factors, splines and interactions
FILE_BYTES = 8 << 30  # a data file that is read whole, once unpacked
UNPACKING_RATIO = 500  # unpacked size over packed size; tables reach about 100 ...
FREELY_UNPACKED_BYTES = 128 << 20  # ... and the ratio applies only past this size
R_OBJECTS = 10_000_000  # vectors, lists and calls in one R file; a column of numbers or text is one
R_NESTING = 50_000  # lists or calls within each other; a formula has a level for each term
SHEET_CELLS = 100_000_000  # rows times columns of a sheet
BLANK_CELLS = 50_000_000  # cells that the short or empty lines of a text file leave out
MODEL_BYTES = 2**30
