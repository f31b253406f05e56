"""The search path: encode the query, scan codes for a shortlist, rerank it with embeddings."""

from wildhash.search.query import Query, clean_text, encode_photo, encode_text
from wildhash.search.searcher import Hit, Searcher

__all__ = ["Hit", "Query", "Searcher", "clean_text", "encode_photo", "encode_text"]
