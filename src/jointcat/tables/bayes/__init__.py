"""Bayesian 2x2 tables by quadrature."""
