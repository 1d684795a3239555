"""Feeds the IR parser and the loader damaged programs: `python -m tests.fuzz.files --seconds 600`.

Each file gets a right checksum, so that the damage reaches the parser and the verifier. One that loads is also run.
"""

import argparse
import collections
import itertools
import json
import random
import re
import signal
import tempfile
import threading
import time
from pathlib import Path

import to_static as ts
from tests.storage import programs
from tests.systems import cap_memory
from to_static.ir import PRIMITIVES, InvalidProgram, parse_program
from to_static.storage.files import read_arrays, write_arrays
from to_static.storage.portable import FUNCTIONS

TOKEN = re.compile(r"'[^'\n]*'|[%@]?[\w.+-]+|\s+|.")
ODD_TOKENS = [
    *PRIMITIVES,
    *"-1 0 1 7 1e999 nan 9223372036854775807 99999999999 ? ( ) { } [ ] | , = list ref".split(),
    *"f16 c64 u8 bool None True @print '{0.real}' 'si'".split(),
    "(" * 3000,
    "\0",
    "\ud800",
]
ODD_VALUES = [None, True, -1, 0, 1, 10**30, 0.5, "", "x", [], {}, [[]], {"tensor": 99}, {"argument": 0}]


def damaged_text(text, rng):
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        k, choice = rng.randrange(len(tokens)), rng.random()
        if choice < 0.5:
            # Another token of the same kind often still parses.
            tokens[k] = rng.choice(
                [
                    x
                    for x in tokens + ODD_TOKENS
                    if (x[:1] == "%", x[:1].isdigit(), x[:1].isalpha())
                    == (tokens[k][:1] == "%", tokens[k][:1].isdigit(), tokens[k][:1].isalpha())
                ]
            )
        else:
            tokens[k] = rng.choice(ODD_TOKENS) if choice < 0.7 else "" if choice < 0.8 else tokens[k]
    lines = "".join(tokens).split("\n")
    if rng.random() < 0.25:
        lines.insert(
            rng.randrange(len(lines)), rng.choice([lines.pop(rng.randrange(len(lines) - 1)), "", rng.choice(lines)])
        )
    return "\n".join(lines)


def damage_value(item, rng):
    key = rng.choice(list(item) if isinstance(item, dict) else range(len(item)))
    if isinstance(item[key], dict | list) and item[key] and rng.random() < 0.8:
        damage_value(item[key], rng)
    else:
        item[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))


def samples(folder):
    for make in (programs.cnn, programs.greedy, programs.numpy_while, programs.lstm):
        model, specs, calls, _ = programs.built(make)
        ts.jit.save(model, folder / "sample", specs)
        yield *read_arrays(folder / "sample.program.safetensors", {"program": 1}), calls[1]


def out_of_time(*_):
    raise TimeoutError


def run(loaded, call):
    """A changed program may raise, run for ever or want too much memory, but must not bring the process down."""
    before, timer = (
        signal.signal(signal.SIGTERM, out_of_time),
        threading.Timer(3, signal.raise_signal, [signal.SIGTERM]),
    )
    try:
        timer.start()
        loaded(*call)
    except Exception as error:
        return f"raised {type(error).__name__}"
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGTERM, before)
    return "ran"


def fuzz(folder, seeds, runs):
    originals, outcomes, path = list(samples(folder)), collections.Counter(), folder / "fuzzed.program.safetensors"
    for seed in seeds:
        arrays, metadata, call = (rng := random.Random(seed)).choice(originals)
        manifest = json.loads(metadata["manifest"])
        if rng.random() < 0.75:
            part = manifest["variants"][0]["programs"][-1]
            part["text"] = damaged_text(part["text"], rng)
            try:
                parse_program(part["text"], FUNCTIONS)
            except InvalidProgram:
                outcomes["did not parse"] += 1
        else:
            damage_value(manifest, rng)
        write_arrays(path, arrays, {**metadata, "manifest": json.dumps(manifest)})
        if rng.random() < 0.05:
            (data := bytearray(path.read_bytes()))[rng.randrange(200)] = rng.randrange(256)
            path.write_bytes(data[: rng.choice([None, rng.randrange(len(data))])])
        (folder / "seed").write_text(str(seed))
        try:
            loaded = ts.jit.load(path)
        except ValueError as error:
            assert str(error).startswith(str(path)), f"seed {seed}"
            outcomes["rejected"] += 1
        else:
            outcomes.update(["loaded", *([run(loaded, call)] if runs else [])])
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--gigabytes", type=int, default=4, help="the cap on memory")
    options = parser.parse_args()
    cap_memory(options.gigabytes << 30)
    end, folder = time.monotonic() + options.seconds, Path(tempfile.mkdtemp())
    print(f"If this stops early, the file and its seed are in {folder}", flush=True)
    print(
        dict(fuzz(folder, itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(options.start)), True))
    )
