"""Maximum likelihood with normal random effects."""
