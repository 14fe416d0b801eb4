"""Priors, coordinates that fill the valid region, and the sampler."""
