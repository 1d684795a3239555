"""Compare random programs with Python: `python -m tests.fuzz --count 20000`."""

import argparse
import collections
import functools
import os
import sys
import tempfile
import time

from tests.fuzz import compare, programs, workers


def run(seeds, options):
    counts, refusals, failed, start = collections.Counter(), collections.Counter(), [], time.monotonic()
    examples = {}

    def progress():
        return (
            f"{counts['programs']} programs, {counts['native']} native too, {counts['entries']} gradient checks in "
            f"{counts['gradients']} programs, {refusals.total()} refused, {len(failed)} failures, "
            f"{time.monotonic() - start:.0f} s"
        )

    job = functools.partial(compare.judge, native_every=options.native_every)
    for seed, verdict in workers.verdicts(job, seeds, options.jobs, options.timeout):
        checks = verdict.gradient_checks
        counts.update(programs=1, native=int(verdict.is_native), entries=checks, gradients=int(checks > 0))
        if verdict.refusal:
            refusals[verdict.refusal] += 1
            examples.setdefault(verdict.refusal, seed)
        if verdict.failure:
            failed.append(seed)
            print(f"seed {seed}: {' '.join(verdict.failure.split()):.300}", file=sys.stderr)
        if counts["programs"] % 500 == 0:
            print(progress(), file=sys.stderr)
    for cause, count in refusals.most_common():
        print(f"{count:6} refused, as seed {examples[cause]}: {cause}", file=sys.stderr)
    print(progress(), *sorted(failed), file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", "--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--step", type=int, default=1, help="between seeds; 10 keeps to one family of programs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--native-every", type=int, help="1 in N runs natively too; linear algebra always does")
    parser.add_argument("--timeout", type=float, default=120, help="seconds after which a program has hung")
    parser.add_argument("--show", action="store_true", help="write each program to stdout, as a script")
    options = parser.parse_args()
    if options.native_every is None:
        options.native_every = 1 if options.count == 1 else 16
    seeds = range(options.seed, options.seed + options.count * options.step, options.step)
    if options.show:
        print(*(programs.generate(seed).reproduction() for seed in seeds), sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TO_STATIC_CACHE_DIR=cache, TO_STATIC_RAW_ERRORS="1", TO_STATIC_VERIFY="1")
        sys.exit(run(seeds, options))
