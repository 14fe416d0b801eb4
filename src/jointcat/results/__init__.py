"""The classes that users hold."""
