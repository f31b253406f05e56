"""The search path: encode the query, scan codes for a shortlist, rerank it, and group bursts."""

from wildhash.search.query import Query, clean_text, encode_photo, encode_text
from wildhash.search.searcher import Hit, Searcher, check_options

__all__ = ["Hit", "Query", "Searcher", "check_options", "clean_text", "encode_photo", "encode_text"]
