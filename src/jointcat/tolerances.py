"""Numerical tolerances and steps. Limits that belong to a statistical method stand beside that method."""

# What counts as zero
UNDERFLOW = 1e-300
"""Stands in for 0 below a fraction's line, or under a logarithm."""
NO_MASS = 1e-100
"""Stands in for a zero width or gap whose reciprocal must still be squared."""
SAFE_PRODUCT = 1e-200
"""A product above this has lost no factor to underflow."""
ALMOST_ZERO = 1e-30
"""Keeps a limit, a spread or a discriminant off exactly 0."""
NO_SPREAD = 1e-20
"""A squared length or a standard deviation that is as good as 0."""
MACHINE = 2e-16
"""The relative spacing of doubles."""
LAST_DIGITS = 1e-14
"""Relative error of a short sum."""
SINGULAR = 1e-13
"""An eigenvalue of a scaled matrix, or a residual, that is 0 but for rounding."""
ROUNDING = 1e-12
"""Relative error of a product of matrices."""
EXHAUSTED = 1e-11
"""A gain, a radius or a singular value that no further work would resolve."""
COLLINEAR = 1e-10
"""A direction with this share of a length or a variance adds nothing."""
RIDGE = 1e-10
"""Added to keep a matrix positive definite, or a logarithm finite."""
NEGLIGIBLE = 1e-9
"""0 after a decomposition or a solve, among values near 1."""
HALF_DIGITS = 1e-8
"""0 in a quantity that came from its own square."""
IMPRECISE = 1e-7
"""0 in a quantity that came from a search or from differences."""
NO_EFFECT = 1e-6
"""A component this small, among standardised ones, is no real dependence."""
DIFFERENCED = 1e-5
"""A singular value of a differenced matrix that is only its error."""
UNINFORMED = 1e-4
"""Information this small, on standardised columns, is that of separation."""
SIMULATED = 1e-3
"""A share of a simulated variance that is only noise."""

# Finite differences, relative to a large move
FORWARD_STEP = 1e-7
"""For one-sided differences."""
SHORT_STEP = 1e-6
"""For central differences of a function that is exact."""
CENTRAL_STEP = 1e-5
"""For central differences."""
WIDE_STEP = 1e-4
"""For second differences, and for functions with an error of their own."""
ERROR_STEP = 1e-3
"""In standard errors, or as a share of the room to an edge."""

# When an iteration has ended
ROOT = 1e-15
"""The width of a bracket around a root."""
SOLVED = 1e-10
"""The residual of an inner iteration, or the remainder of a series."""
SAME_LIKELIHOOD = 1e-6
"""Log-likelihoods this close are equal."""
PROFILE_END = 1e-5
"""The precision of a profile's limit, as a share of its step."""
SETTLED = 1e-4
"""A relative change that ends an outer iteration."""
ROUGH_LIKELIHOOD = 1e-3
"""Enough to tell optima apart."""
