"""An observation that the library holds, as an example to search with."""

import numpy as np

from wildhash.catalog import Catalog
from wildhash.errors import WildhashError
from wildhash.search.interpreter import Interpreter
from wildhash.search.query import Query


def encode_held(interpreter: Interpreter, catalog: Catalog, id: int, at: str | tuple[float, float] | None) -> Query:
    """A picture's stored embedding needs neither its file nor a tower. Anything else is encoded from the file."""
    [held], vectors = catalog.observations([id]), catalog.vectors
    if not (at or held.heard or vectors.pin.codes_only):
        return interpreter.with_sound(interpreter.encode_examples(vectors.read(np.array([id]))))
    if not held.file.is_available():
        raise WildhashError(f"{held.file.path} is needed to search for more like it. Plug its card or drive in.")
    moment = None if held.start_s is None or held.end_s is None else (held.start_s, held.end_s)
    return interpreter.encode_like(held.file.path, at or moment)
