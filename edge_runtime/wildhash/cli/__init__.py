"""The command line: parse, call `Library` once, print. Results go to stdout and all else to stderr."""

from wildhash.cli.app import main

__all__ = ["main"]
