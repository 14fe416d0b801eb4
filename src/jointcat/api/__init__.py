"""One file for each model-fitting function, named as users call it."""
