"""Power and sample size: a design, the responses expected in it, and the GEE that will analyse them."""
