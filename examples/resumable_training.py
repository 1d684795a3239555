"""Train with a DataLoader, a metric and mixed precision, and resume from a checkpoint.

    ./run examples/resumable_training.py

It is written as for Paddle. A checkpoint is saved after each epoch, so stop it when you like and start it again.
"""

import argparse
import os
import tempfile

import numpy as np
from sklearn.datasets import load_digits
from tqdm import tqdm

import to_static as paddle
from to_static import nn


class Digits(paddle.io.Dataset):
    """scikit-learn's 8 by 8 digits. Those for training get noise, which the workers draw."""

    def __init__(self, for_training):
        digits = load_digits()
        chosen = (np.arange(len(digits.target)) % 5 > 0) == for_training
        self.images, self.labels, self.noise = digits.images[chosen] / 16, digits.target[chosen], 0.1 * for_training

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = self.images[index] + self.noise * np.random.standard_normal((1, 8, 8))
        return image.astype("float32"), np.int64(self.labels[index])


class Training:
    def __init__(self, epochs):
        paddle.seed(0)
        data = Digits(for_training=True)
        self.loader = paddle.io.DataLoader(data, batch_size=64, shuffle=True, drop_last=True, num_workers=2)
        self.model = nn.Sequential(
            *(nn.Conv2D(1, 16, 3, padding=1), nn.BatchNorm2D(16), nn.ReLU(), nn.Flatten()),
            *(nn.Dropout(0.2), nn.Linear(1024, 10)),
        )
        self.schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, epochs * len(self.loader))
        self.optimizer = paddle.optimizer.AdamW(self.schedule, parameters=self.model.parameters())
        self.scaler, self.accuracy, self.epoch = paddle.amp.GradScaler(), paddle.metric.Accuracy(), 0
        self.on_gpu = paddle.get_device() != "cpu"

    @paddle.jit.to_static
    def step(self, images, labels):
        with paddle.amp.auto_cast(enable=self.on_gpu):
            logits = self.model(images)
            loss = nn.functional.cross_entropy(logits, labels)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.clear_grad()
        self.schedule.step()
        self.accuracy.update(self.accuracy.compute(logits, labels))
        return loss

    def save(self, path):
        state = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "scaler")}
        paddle.save({**state, "epoch": self.epoch, "random": paddle.get_rng_state()}, path)

    def load(self, path):
        state = paddle.load(path)
        self.model.set_state_dict(state["model"])
        self.optimizer.set_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])
        paddle.set_rng_state(state["random"])
        self.epoch = state["epoch"]

    def run(self, last_epoch, path):
        if os.path.exists(path):
            self.load(path)
            print(f"Resuming after epoch {self.epoch}")
        while self.epoch < last_epoch:
            # The order of the samples, and the workers' noise, come from NumPy's stream.
            np.random.seed(self.epoch)
            self.accuracy.reset()
            for images, labels in (progress := tqdm(self.loader, f"Epoch {self.epoch + 1}")):
                loss = self.step(images, labels)
                progress.set_postfix(loss=f"{loss.item():.3f}", accuracy=f"{self.accuracy.accumulate():.1%}")
            self.epoch += 1
            self.save(path)
        return self.model


def evaluate(model):
    accuracy = paddle.metric.Accuracy()
    model.eval()
    with paddle.no_grad():
        for images, labels in paddle.io.DataLoader(Digits(for_training=False), batch_size=128):
            accuracy.update(accuracy.compute(model(images), labels))
    return accuracy.accumulate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--checkpoint", default="digits.checkpoint", help="where to save, and to resume from")
    parser.add_argument("--quick", action="store_true", help="train for 4 epochs, not 12")
    options = parser.parse_args()
    paddle.set_device(options.device)
    epochs = 4 if options.quick else 12

    Training(epochs).run(epochs // 2, options.checkpoint)
    resumed = Training(epochs).run(epochs, options.checkpoint)
    print("For comparison, a run with no break:")
    with tempfile.TemporaryDirectory() as folder:
        unbroken = Training(epochs).run(epochs, os.path.join(folder, "checkpoint"))

    is_same = all(paddle.equal_all(x, unbroken.state_dict()[key]) for key, x in resumed.state_dict().items())
    print(
        f"Test accuracy: {(accuracy := evaluate(resumed)):.1%}. The weights are {'the same' if is_same else 'unlike'}."
    )
    if accuracy < 0.95 or not is_same:
        raise SystemExit("The accuracy should be 95% or more, and the weights the same.")


if __name__ == "__main__":
    main()
