"""`TO_STATIC_EXTRAS=bench ./run -m benchmarks.npbench CHECKOUT`, with a checkout of github.com/spcl/npbench."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.charts import lead_chart

PEERS = {"numpy": "NumPy", "numba_n": "Numba", "numba_np": "Numba", "numba_npr": "Numba", "jax": "JAX"}
OURS = "to_static", "gradient", "to_static memory", "numpy memory"
COLUMNS = "kernel", "ours, ms", "fastest peer, ms", "lead", "over NumPy", "gradient, in values"
COLUMNS += "first call, s: value / gradient", "MB: ours / NumPy"
LONGEST_SECONDS, ROUNDS, CLOSE = 120, 3, 1.3


def in_own_process(checkout, name, preset, system, cache):
    """Thread pools then do not compete. Numba keeps its compiled code between runs, which changes none of its times."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    environment |= {"TO_STATIC_CACHE_DIR": cache}
    environment.setdefault("NUMBA_CACHE_DIR", str(Path(tempfile.gettempdir(), "npbench-numba")))
    # Otherwise a call's arrays could hide in memory that the C library has kept.
    environment |= {"MALLOC_MMAP_THRESHOLD_": "65536"} if system.endswith("memory") else {}
    command = [sys.executable, "-m", "benchmarks.npbench.measure", str(checkout), name, preset, system]
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=LONGEST_SECONDS)
    except subprocess.TimeoutExpired:
        return {"failure": f"took more than {LONGEST_SECONDS} s"}
    return {"failure": done.stderr.strip()[-200:]} if done.returncode else json.loads(done.stdout.splitlines()[-1])


def measured(checkout, name, preset, systems):
    """One process can run at half the speed of the next, so ours and the peers near the front keep their best."""
    with tempfile.TemporaryDirectory() as cache:
        found = {system: in_own_process(checkout, name, preset, system, cache) for system in systems}
        for system, result in found.items():
            if "failure" in result:
                print(f"{name}, {system}: {' '.join(result['failure'].split())}", file=sys.stderr)
        row = {system: result for system, result in found.items() if result and "failure" not in result}
        least = row.get(fastest_peer(row), {}).get("seconds", 0)
        close = [x for x in PEERS if x in row and row[x]["seconds"] <= CLOSE * least]
        for system in [x for x in (*OURS[:2], *close) if x in row] * (ROUNDS - 1):
            again = in_own_process(checkout, name, preset, system, cache)
            row[system]["seconds"] = min(row[system]["seconds"], again.get("seconds", math.inf))
    return row


def fastest_peer(row):
    return min((system for system in PEERS if system in row), key=lambda system: row[system]["seconds"], default=None)


def over_ours(row, system):
    return row[system]["seconds"] / row["to_static"]["seconds"] if system in row and "to_static" in row else None


def line(name, row):
    def cell(systems, key, style, scale=1):
        return " / ".join(f"{scale * row[x][key]:{style}}" if x in row else "-" for x in systems)

    peer = fastest_peer(row)
    cells = [
        name,
        cell(["to_static"], "seconds", ".3g", 1e3),
        f"{cell([peer], 'seconds', '.3g', 1e3)} {PEERS.get(peer, '')}",
    ]
    cells += [f"{ratio:.2f}" if (ratio := over_ours(row, x)) else "-" for x in (peer, "numpy", "gradient")]
    return f"| {' | '.join([*cells, cell(OURS[:2], 'first', '.1f'), cell(OURS[2:], 'megabytes', '.0f')])} |"


def ratios(rows, system):
    return {name: ratio for name, row in rows.items() if (ratio := over_ours(row, system or fastest_peer(row)))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="all kernels by default")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L", "paper"])
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--values-only", action="store_true", help="leave out the gradients")
    parser.add_argument("--chart", help="write a PNG here")
    options = parser.parse_intermixed_args()
    if not (known := sorted(path.stem for path in options.checkout.glob("bench_info/*.json"))):
        parser.error(f"{options.checkout} is not a checkout of NPBench: it has no bench_info/*.json")
    peers = list(filter(None, options.peers.split(",")))
    if unknown := [*(x for x in options.names if x not in known), *(x for x in peers if x not in PEERS)]:
        parser.error(f"there is no kernel or peer named {', '.join(unknown)}")
    systems, rows = [*(x for x in OURS if not (options.values_only and x == "gradient")), *peers], {}
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name in options.names or known:
        rows[name] = measured(options.checkout.resolve(), name, options.preset, systems)
        print(line(name, rows[name]), flush=True)
    for title, system, worst in (("Lead", None, min), ("Over NumPy", "numpy", min), ("Gradient", "gradient", max)):
        if found := ratios(rows, system):
            mean, name = statistics.geometric_mean(found.values()), worst(found, key=found.get)
            print(
                f"\n{title}: geometric mean {mean:.2f} on {len(found)} kernels; the worst is {name}, {found[name]:.2f}"
            )
    if options.chart:
        leads = dict(sorted(ratios(rows, None).items(), key=lambda item: -item[1]))
        lead_chart(leads, ["tab:blue" if lead >= 1 else "tab:red" for lead in leads.values()], options.chart)


if __name__ == "__main__":
    main()
