"""Continue a text with GPT-2, taking the likeliest token each time.

    ./run examples/gpt2.py "The meaning of life is"

The first run downloads distilbert/distilgpt2 (350 MB) from Hugging Face. The whole generation loop, with its cache
of keys and values and its stop at the end of the text, is one static function for prompts of any length.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import to_static as ts
from to_static import nn
from to_static.nn import functional as F

FILES = ("config.json", "model.safetensors", "tokenizer.json")
TINY = {"n_embd": 32, "n_head": 4, "n_layer": 2, "n_positions": 64, "vocab_size": 100, "eos_token_id": 99}


class Block(nn.Layer):
    def __init__(self, width, heads, epsilon):
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self.attn = nn.LayerDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.mlp = nn.Sequential(
            ("c_fc", nn.Linear(width, 4 * width)), ("act", nn.GELU(True)), ("c_proj", nn.Linear(4 * width, width))
        )

    def forward(self, x, cache, start):
        """`x` is the tokens from `start` on. Their keys and values are written to `cache`."""
        count, (keys, values) = x.shape[0], cache
        q, k, v = (
            self.attn["c_attn"](self.ln_1(x)).reshape([count, 3, self.heads, self.head_width]).transpose([1, 2, 0, 3])
        )
        keys[:, start : start + count], values[:, start : start + count] = k, v
        scores = ts.matmul(q, keys[:, : start + count], transpose_y=True) / self.head_width**0.5
        visible = ts.arange(start + count) <= ts.arange(count).unsqueeze(1) + start
        attended = F.softmax(ts.where(visible, scores, -np.inf)) @ values[:, : start + count]
        x = x + self.attn["c_proj"](attended.transpose([1, 0, 2]).reshape(x.shape))
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Layer):
    def __init__(self, config):
        super().__init__()
        width, epsilon = config["n_embd"], config.get("layer_norm_epsilon", 1e-5)
        self.end_of_text, self.longest = config["eos_token_id"], config["n_positions"]
        self.wte, self.wpe = nn.Embedding(config["vocab_size"], width), nn.Embedding(self.longest, width)
        self.h = nn.LayerList([Block(width, config["n_head"], epsilon) for _ in range(config["n_layer"])])
        self.ln_f = nn.LayerNorm(width, epsilon)

    def next_token(self, tokens, caches, start):
        x = self.wte(tokens) + self.wpe(ts.arange(tokens.shape[0]) + start)
        for block, cache in zip(self.h, caches):
            x = block(x, cache, start)
        return ts.matmul(self.ln_f(x[-1:]), self.wte.weight, transpose_y=True).argmax(-1)

    @ts.no_grad()
    def forward(self, prompt, count):
        """The prompt, and at most `count` more tokens. `count` is a Tensor, so that any value uses one program."""
        length, limit = prompt.shape[0], min(prompt.shape[0] + int(count), self.longest)
        if length == 0 or length >= limit:
            raise ValueError("the prompt must have a token, and leave room for one more")
        caches = [[ts.zeros([block.heads, limit, block.head_width]) for _ in "kv"] for block in self.h]
        tokens = [prompt, self.next_token(prompt, caches, 0)]
        while length + 1 < limit and tokens[-1][0] != self.end_of_text:
            tokens.append(self.next_token(tokens[-1].reshape([1]), caches, length))
            length += 1
        return ts.concat(tokens)


def pretrained(name):
    """The model and its tokenizer, from a folder or from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    paths = [Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file)) for file in FILES]
    if absent := [str(path) for path in paths if not path.is_file()]:
        raise SystemExit(f"These files are needed, and missing: {', '.join(absent)}")
    model = GPT2(json.loads(paths[0].read_text("utf-8")))
    missing, _ = model.set_state_dict({key.removeprefix("transformer."): x for key, x in ts.load(paths[1]).items()})
    if missing:
        raise SystemExit(f"{name} is not a GPT-2 model.")
    tokenizer = Tokenizer.from_file(str(paths[2]))
    # From version 1 of `tokenizers` on, only a compiled one encodes.
    return model, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def compiled(model):
    return ts.to_static(model.eval(), [ts.static.InputSpec([None], "int64"), ts.static.InputSpec([], "int64")])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prompts", nargs="*", default=["The meaning of life is", "In a small town by the sea, there was"]
    )
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="the most tokens to add")
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--quick", action="store_true", help="use a tiny model with random weights, and no download")
    options = parser.parse_args()
    ts.set_device(options.device)
    ts.seed(0)

    model, tokenizer = (GPT2(TINY), None) if options.quick else pretrained(options.model)
    print("Compiling...", flush=True)
    generate = compiled(model)
    generate(ts.to_tensor([0]), ts.to_tensor(1))
    for prompt in options.prompts:
        ids = [byte % 99 for byte in prompt.encode()[:20]] if options.quick else tokenizer.encode(prompt).ids
        start = time.perf_counter()
        tokens = generate(ts.to_tensor(ids or [model.end_of_text]), ts.to_tensor(options.tokens)).tolist()
        speed = (len(tokens) - len(ids)) / (time.perf_counter() - start)
        print(f"\n{tokens if options.quick else tokenizer.decode(tokens).rstrip()}\n({speed:.0f} tokens a second)")
    print(f"\nTraces: {generate.cache_info().misses}")


if __name__ == "__main__":
    main()
