"""Frames to one frozen record of arrays. All input checks live here."""
