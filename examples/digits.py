"""Train a convolutional network on scikit-learn's 8 by 8 digits.

    ./run examples/digits.py

The whole step is one compiled program: the forward pass, `backward()`, the optimizer and the schedule.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import to_static as ts
from to_static import nn

BATCH = 64


def network():
    return nn.Sequential(
        *(nn.Conv2D(1, 32, 3, padding=1), nn.BatchNorm2D(32), nn.ReLU()),
        *(nn.Conv2D(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(1024, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


def train(model, images, labels, epochs, rng):
    schedule = ts.optimizer.lr.CosineAnnealingDecay(3e-3, epochs * (len(images) // BATCH))
    optimizer = ts.optimizer.AdamW(schedule, parameters=model.parameters())

    @ts.to_static
    def step(x, y):
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        return loss

    losses = []
    for _ in (progress := trange(epochs, unit="epoch")):
        for batch in rng.permutation(len(images))[len(images) % BATCH :].reshape(-1, BATCH):
            losses.append(step(ts.to_tensor(images[batch]), ts.to_tensor(labels[batch])).item())
        progress.set_postfix(loss=f"{losses[-1]:.4f}")
    return losses


def plot(path, losses, images, labels, guesses):
    figure = plt.figure(figsize=(10, 3.5), layout="constrained")
    left, right = figure.subfigures(1, 2)
    left.subplots().semilogy(losses, linewidth=0.8)
    left.axes[0].set(xlabel="step", ylabel="training loss")
    right.suptitle("Test digits and guesses, mistakes first")
    for axes, k in zip(right.subplots(3, 6).flat, np.argsort(guesses == labels, kind="stable")):
        axes.imshow(images[k, 0], cmap="gray_r")
        axes.set_title(guesses[k], color="black" if guesses[k] == labels[k] else "red")
        axes.axis("off")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--plot", default="digits.png", help="where to save the picture")
    parser.add_argument("--quick", action="store_true", help="train for 6 epochs, not 20")
    options = parser.parse_args()
    ts.set_device(options.device)
    ts.seed(0)

    digits, rng = load_digits(), np.random.default_rng(0)
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("int64")
    test, training = np.split(rng.permutation(len(images)), [len(images) // 5])
    model = network()
    losses = train(model, images[training], labels[training], 6 if options.quick else 20, rng)

    with ts.no_grad():
        guesses = ts.to_static(model.eval())(ts.to_tensor(images[test])).argmax(1).numpy()
    accuracy = (guesses == labels[test]).mean()
    plot(options.plot, losses, images[test], labels[test], guesses)
    print(f"Test accuracy: {accuracy:.1%} on {len(test)} digits. Saved {options.plot}")
    if accuracy < 0.97:
        raise SystemExit("That is below 97%.")


if __name__ == "__main__":
    main()
