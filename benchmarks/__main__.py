"""Compare to_static with its peers: `TO_STATIC_EXTRAS=bench ./run -m benchmarks`. Prints Markdown tables."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile

from benchmarks import measure, workloads
from benchmarks.charts import lead_chart

PEERS = ("numpy", "numba", "jax", "torch")
# One process can run at half the speed of the next, so at the usual sizes each system keeps its best of several.
ROUNDS = 3


def run(system, name, mode, scale, cache):
    """Each system has a process of its own, so that thread pools do not compete."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    command = [sys.executable, "-m", "benchmarks.measure", system, name, mode, str(scale)]
    done = subprocess.run(command, capture_output=True, text=True, env={**environment, "TO_STATIC_CACHE_DIR": cache})
    if done.returncode:
        print(f"{system} failed on {name} {mode}: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def compare(name, mode, scale, peers):
    with tempfile.TemporaryDirectory() as cache:
        ours = run("to_static", name, mode, scale, cache)
        row = {"name": name, "mode": mode, "scale": scale, "ours": ours, "peers": {}}
        if scale == 1:
            row["warm"] = run("to_static", name, mode, scale, cache)
        for system in (system for system in peers if measure.applies(system, name, mode == "gradient")):
            if ours and (theirs := run(system, name, mode, scale, cache)):
                if all(math.isclose(ours[key], theirs[key], rel_tol=5e-3) for key in ("value", "slope")):
                    row["peers"][system] = theirs
                else:
                    print(f"{system} and to_static disagree on {name} {mode} at scale {scale}", file=sys.stderr)
        for _ in range(ROUNDS - 1 if ours and scale == 1 else 0):
            for system, result in {"to_static": ours, **row["peers"]}.items():
                result["seconds"] = min(result["seconds"], (run(system, name, mode, scale, cache) or result)["seconds"])
    return row


def lead(row):
    times = {system: result["seconds"] for system, result in row["peers"].items()}
    best = min(times, key=times.get, default=None)
    return (best, times[best] / row["ours"]["seconds"]) if best else (None, None)


def line(row):
    ours, (best, ratio) = row["ours"], lead(row)
    peer = row["peers"].get(best)
    cells = [row["name"], row["mode"], f"{1e3 * ours['seconds']:.3g}"]
    cells += [f"{1e3 * peer['seconds']:.3g} {best}", f"{ratio:.2f}"] if best else ["", ""]
    cells.append(f"{ours['megabytes']:.0f}" + (f" / {peer['megabytes']:.0f}" if best else ""))
    if row["scale"] == 1:
        firsts = [ours, row["warm"], row["peers"].get("jax"), row["peers"].get("numba")]
        cells.append(" / ".join(f"{1e3 * each['first']:.0f}" if each else "-" for each in firsts))
    return "| " + " | ".join(cells) + " |"


def chart(rows, path):
    rows = [row for row in rows if row["scale"] == 1 and row["peers"]]
    colours = ["tab:blue" if row["mode"] == "value" else "tab:orange" for row in rows]
    lead_chart({f"{row['name']}, {row['mode']}": lead(row)[1] for row in rows}, colours, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=workloads.CONTROL_FLOW + workloads.DENSE + workloads.MORE)
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--chart", help="write a PNG here")
    options = parser.parse_args()
    rows = []
    for scale in options.scales:
        columns = ["workload", "mode", "ours, ms", "fastest peer, ms", "lead", "peak MB, ours / peer"]
        columns += ["first call, ms: cold / warm / JAX / Numba"] * (scale == 1)
        print(f"\nScale {scale}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        # Undecorated NumPy takes minutes on the larger loops.
        peers = [peer for peer in options.peers.split(",") if scale == 1 or peer != "numpy"]
        for name in options.names:
            for mode in ("value", "gradient"):
                if (row := compare(name, mode, scale, peers))["ours"]:
                    rows.append(row)
                    print(line(row), flush=True)
        if options.chart:
            chart(rows, options.chart)


if __name__ == "__main__":
    main()
