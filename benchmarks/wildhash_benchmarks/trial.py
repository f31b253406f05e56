"""One new process's queries, timed stage by stage. `latency` runs this module, with the trial as JSON."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

STAGES = ("tokenise", "encode", "scan", "rerank", "fetch")
_WARM_UP = 8


class Trial(NamedTuple):
    library: str
    bundle: str
    floats: str | None  # a file of embeddings to scan, in place of the library's codes
    ks: list[int]
    queries: int  # for each k, after the first query
    began: float  # when the process was started


class _Stopwatch:
    """Times calls inside the real search, by wrapping the functions that each stage is made of."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    def watch(self, stage: str, owner: Any, name: str) -> None:
        function = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> Any:
            began, inner = time.perf_counter(), self.seconds.total()
            result = function(*arguments, **options)
            self.seconds[stage] += time.perf_counter() - began - (self.seconds.total() - inner)  # type: ignore[assignment]
            return result

        setattr(owner, name, timed)

    def lap(self, total: float) -> dict[str, float]:
        seconds, self.seconds = self.seconds, Counter()
        return {"total": total, **{stage: seconds[stage] for stage in STAGES}, "other": total - seconds.total()}


def run(trial: Trial) -> dict[str, Any]:
    """In seconds. The first query counts from the start of the process, so it has the imports and the loading."""
    watch = _Stopwatch()
    search = _searcher(trial, watch)
    search("a heron beside a river " + str(trial.began), trial.ks[0])
    first = watch.lap(time.time() - trial.began)

    from wildhash_benchmarks import device, workload

    texts, warm = workload.new_texts(), []
    for k in trial.ks if trial.queries else ():
        for _ in range(min(_WARM_UP, trial.queries)):
            search(next(texts), k)
        watch.lap(0)
        laps, cpu = [], time.process_time()
        for _ in range(trial.queries):
            began = time.perf_counter()
            search(next(texts), k)
            laps.append(watch.lap(time.perf_counter() - began))
        warm.append({"k": k, "laps": laps, "cpu": (time.process_time() - cpu) / trial.queries})
    return {"first": first, "warm": warm, "peak_bytes": device.peak_bytes()}


def _searcher(trial: Trial, watch: _Stopwatch) -> Callable[[str, int], object]:
    from wildhash import HammingIndex, Library
    from wildhash.catalog import Catalog
    from wildhash.model import Bundle
    from wildhash.model.text_input import Tokenizer
    from wildhash.search import Searcher, ranking

    watch.watch("tokenise", Tokenizer, "__call__")
    watch.watch("tokenise", Tokenizer, "__init__")
    watch.watch("encode", Bundle, "embed_text")
    watch.watch("encode", Bundle, "text_logits")
    if trial.floats is None:
        watch.watch("scan", HammingIndex, "shortlist")
        watch.watch("rerank", ranking, "_scores")
        watch.watch("rerank", ranking, "_best")
        watch.watch("fetch", Searcher, "_hits")
        return Library(trial.library, trial.bundle).search

    import numpy as np

    from wildhash_benchmarks import floats

    watch.watch("scan", floats, "float_scan")
    watch.watch("fetch", Catalog, "described")
    embeddings, bundle, catalog = np.load(trial.floats), Bundle(trial.bundle), Catalog(trial.library)
    return lambda text, k: catalog.described(floats.float_scan(embeddings, bundle.embed_text(text), k).tolist())


if __name__ == "__main__":
    print(json.dumps(run(Trial(**json.loads(sys.argv[1])))))
