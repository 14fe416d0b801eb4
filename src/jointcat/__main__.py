"""`python -m jointcat`."""

from jointcat.cli import main

main()
