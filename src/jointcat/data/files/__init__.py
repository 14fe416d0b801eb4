"""The steps from a file to a frame."""
