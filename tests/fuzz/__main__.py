"""Compare many random programs: `python -m tests.fuzz --count 5000`, or print one with `--show SEED`."""

import argparse
import collections
import concurrent.futures
import os
import sys

from tests.fuzz import compare, programs


def outcome(seed):
    try:
        return compare.verdict(seed)
    except Exception as error:
        print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split()):.200}", flush=True)
        return "different"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show", type=int)
    options = parser.parse_args()
    if options.show is not None:
        print(programs.source(options.show))
        sys.exit(compare.verdict(options.show) != "same")
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        counts = collections.Counter(
            pool.map(outcome, range(options.first, options.first + options.count), chunksize=5)
        )
    print(dict(counts))
    sys.exit(counts["different"] > 0)
