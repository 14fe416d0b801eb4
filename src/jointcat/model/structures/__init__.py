"""One file for each association structure."""
