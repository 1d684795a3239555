"""Greedy generation with distilgpt2, beside `transformers`: `python -m benchmarks.gpt2`."""

import runpy
import time
from pathlib import Path

import torch
import transformers

import to_static as ts

NAME, TOKENS, ROUNDS = "distilbert/distilgpt2", 50, 3
PROMPTS = [
    "Hello",
    "The meaning of life is",
    "In a small town by the sea, there was a lighthouse keeper who",
    "def fibonacci(n):",
    "Scientists announced on Tuesday that the results of a ten-year study of sleep, diet and exercise show that",
]


def main():
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "gpt2.py"))
    model, tokenizer = example["pretrained"](NAME)
    generate, peer = example["compiled"](model), transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()

    def theirs(ids):
        ids = torch.tensor([ids])
        options = {"max_new_tokens": TOKENS, "do_sample": False, "pad_token_id": model.end_of_text}
        return peer.generate(ids, attention_mask=torch.ones_like(ids), **options)[0].tolist()

    systems = {
        "to_static": lambda ids: generate(ts.to_tensor(ids), ts.to_tensor(TOKENS)).tolist(),
        "transformers": theirs,
    }
    prompts, results, seconds = [tokenizer.encode(prompt).ids for prompt in PROMPTS], {}, {name: [] for name in systems}
    for _ in range(ROUNDS + 1):
        for name, run in systems.items():
            # The other system's threads spin for a while before they sleep.
            time.sleep(0.5)
            start = time.perf_counter()
            results[name] = [run(ids) for ids in prompts]
            seconds[name].append(time.perf_counter() - start)
    if results["to_static"] != results["transformers"]:
        raise SystemExit(f"The tokens differ: {results}")
    added = sum(map(len, results["to_static"])) - sum(map(len, prompts))
    speeds = {name: added / sorted(times[1:])[ROUNDS // 2] for name, times in seconds.items()}
    print(f"The same {added} tokens on {len(prompts)} prompts, from {generate.cache_info().misses} trace.")
    print(*(f"{name}: {speed:.0f} tokens a second." for name, speed in speeds.items()))
    print(f"Ratio: {speeds['to_static'] / speeds['transformers']:.2f}. First round: {seconds['to_static'][0]:.1f} s.")


if __name__ == "__main__":
    main()
