"""Maximum likelihood over the valid region."""
