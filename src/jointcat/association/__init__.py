"""One file per structure: parameters and margins to the probability of a cluster."""
