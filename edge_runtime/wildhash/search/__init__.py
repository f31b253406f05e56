"""The search path: read and encode the query, scan codes for a shortlist, rerank it, group bursts, and judge hits."""

from wildhash.search.interpreter import Interpreter
from wildhash.search.query import Query, clean_text
from wildhash.search.searcher import Frame, Hit, Searcher, check_options
from wildhash.search.space import Space

__all__ = ["Frame", "Hit", "Interpreter", "Query", "Searcher", "Space", "check_options", "clean_text"]
