"""Learn to sort digits with an encoder, a decoder and attention, then decode by beam search.

    ./run examples/seq2seq.py

The search, which stops once every beam has ended, is one static function for inputs of any length.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import to_static as ts
from to_static import nn
from to_static.nn import functional as F

START, END, TOKENS, WIDTH, LONGEST = 10, 11, 12, 64, 8


class Sorter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(TOKENS, WIDTH, weight_attr=nn.initializer.Normal())
        self.encoder = nn.GRU(WIDTH, WIDTH // 2, direction="bidirect")
        self.decoder = nn.GRUCell(WIDTH, WIDTH)
        self.output = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, TOKENS))

    def encode(self, source):
        memory, last = self.encoder(self.embed(source))
        return memory, ts.concat([last[0], last[1]], 1)

    def decode(self, token, state, memory):
        state, _ = self.decoder(self.embed(token), state)
        weights = F.softmax((memory * state.unsqueeze(1)).sum(-1) / WIDTH**0.5)
        context = (memory * weights.unsqueeze(-1)).sum(1)
        return F.log_softmax(self.output(ts.concat([state, context], 1))), state

    def loss(self, source, target):
        memory, state = self.encode(source)
        total = 0
        for position in range(target.shape[1] - 1):
            scores, state = self.decode(target[:, position], state, memory)
            total += F.nll_loss(scores, target[:, position + 1])
        return total / (target.shape[1] - 1)

    def forward(self, source, beams=4):
        """The likeliest output for one sequence, and its log-probability."""
        memory, state = self.encode(source.unsqueeze(0))
        state, paths = state.expand([beams, WIDTH]), ts.full([beams, 1], START, "int64")
        totals = ts.where(ts.arange(beams) == 0, 0.0, -np.inf)
        only_end = ts.where(ts.arange(TOKENS) == END, 0.0, -np.inf)
        while paths.shape[1] < 2 * source.shape[0] + 2 and not (paths[:, -1] == END).all():
            scores, state = self.decode(paths[:, -1], state, memory)
            scores = ts.where(paths[:, -1:] == END, only_end, scores)
            totals, best = (totals.unsqueeze(1) + scores).flatten().topk(beams)
            parents = best // TOKENS
            state, paths = state[parents], ts.concat([paths[parents], (best % TOKENS).unsqueeze(1)], 1)
        return paths[0][paths[0] < START], totals[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--plot", default="seq2seq.png", help="where to save the picture")
    parser.add_argument("--quick", action="store_true", help="train for 400 steps, not 2500")
    options = parser.parse_args()
    ts.set_device(options.device)
    ts.seed(0)

    model, rng, steps = Sorter(), np.random.default_rng(0), 400 if options.quick else 2500
    schedule = ts.optimizer.lr.CosineAnnealingDecay(1e-2, steps)
    optimizer = ts.optimizer.Adam(schedule, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))

    @ts.to_static(input_spec=[ts.static.InputSpec([64, None], "int64")] * 2)
    def step(source, target):
        loss = model.loss(source, target)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        return loss

    losses = []
    for _ in (progress := trange(steps, unit="step")):
        source = rng.integers(0, 10, (64, rng.integers(1, LONGEST + 1)))
        target = np.pad(np.sort(source), [(0, 0), (1, 1)], constant_values=(START, END))
        losses.append(step(ts.to_tensor(source), ts.to_tensor(target)).item())
        progress.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)

    search = ts.to_static(model.eval(), [ts.static.InputSpec([None], "int64")])
    questions = [rng.integers(0, 10, rng.integers(1, LONGEST + 1)).tolist() for _ in range(200)]
    with ts.no_grad():
        answers = [search(ts.to_tensor(question))[0].tolist() for question in questions]
    for question, answer in zip(questions[:5], answers):
        print(*question, "->", *answer)
    right = np.mean([answer == sorted(question) for question, answer in zip(questions, answers)])
    plt.semilogy(losses, linewidth=0.6)
    plt.gca().set(xlabel="step", ylabel="loss for each token")
    plt.savefig(options.plot)
    print(f"Sorted exactly: {right:.1%}. Traces of the search: {search.cache_info().misses}. Saved {options.plot}")
    if right < 0.8:
        raise SystemExit("The model did not learn to sort.")


if __name__ == "__main__":
    main()
