"""The subcommands. Every click command that a module here defines is registered."""
