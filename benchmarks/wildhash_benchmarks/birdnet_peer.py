"""Times BirdNET's makers' package. A script, so that it can run in an environment without wildhash.

Its arguments are the model, the labels, the number of workers and the recordings. It prints the seconds taken.
"""

import sys
import time

if __name__ == "__main__":
    import birdnet

    graph, labels, workers, *paths = sys.argv[1:]
    model = birdnet.load_custom("acoustic", "2.4", "tf", graph, labels, check_validity=False, library="litert")
    with model.predict_session(n_workers=int(workers), max_n_files=len(paths)) as session:
        session.run(paths[:1])  # Starting its workers and loading the model are no part of the rate.
        began = time.perf_counter()
        session.run(paths)
        print(time.perf_counter() - began)
