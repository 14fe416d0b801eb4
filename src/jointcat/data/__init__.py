"""Files and frames to arrays. All input checks live here."""
