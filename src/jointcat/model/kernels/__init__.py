"""The mathematics that structures share, as functions of arrays."""
