"""The Bayesian linear model of two scores per person, and its reductions to one score."""
