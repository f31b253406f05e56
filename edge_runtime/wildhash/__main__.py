"""`python -m wildhash` is the `wildhash` command."""

from wildhash.cli import main

main()
