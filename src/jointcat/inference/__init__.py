"""The record of a fit, and its covariances, tests and intervals."""
