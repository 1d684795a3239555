"""ResNet-18 inference, beside ONNX Runtime and PyTorch: `python -m benchmarks.resnet`.

All have the same random weights. ONNX Runtime runs PyTorch's export, with all its optimisations.
"""

import io
import json
import subprocess
import sys

import numpy as np

from benchmarks.measure import seconds_per_call
from benchmarks.models import resnet18

BATCHES, ROUNDS = (1, 16), 3


def weights_for(parameters):
    """A linear layer's are as Paddle has them, which is PyTorch's transposed."""
    rng = np.random.default_rng(0)
    for shape in (sorted(x.shape) if x.ndim == 2 else list(x.shape) for x in parameters):
        yield (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype("float32")


def ours(x):
    import to_static as ts

    model = resnet18(ts.nn)
    trained = [parameter for parameter in model.parameters() if not parameter.stop_gradient]
    for parameter, value in zip(trained, weights_for(trained)):
        parameter.set_value(value)
    model.eval()
    compiled, x = ts.to_static(model), ts.to_tensor(x)
    return ts.no_grad()(lambda: compiled(x).numpy())


def torch_model():
    import torch

    model = resnet18(torch.nn).eval().requires_grad_(False)
    for parameter, value in zip(model.parameters(), weights_for(model.parameters())):
        parameter.copy_(torch.tensor(value.T if value.ndim == 2 else value))
    return torch, model


def pytorch(x):
    torch, model = torch_model()
    return lambda: model(torch.from_numpy(x)).numpy()


def onnx_runtime(x):
    import onnxruntime

    (torch, model), file = torch_model(), io.BytesIO()
    torch.onnx.export(model, (torch.tensor(x),), file, input_names=["x"], dynamo=False)
    session = onnxruntime.InferenceSession(file.getvalue())
    return lambda: session.run(None, {"x": x})[0]


def measure(system, batch):
    call = globals()[system](np.random.default_rng(1).standard_normal((int(batch), 3, 224, 224), "float32"))
    return {"logits": call()[-1].tolist(), "seconds": seconds_per_call(call, 2.0)}


def in_new_process(system, batch):
    command = [sys.executable, "-m", "benchmarks.resnet", system, str(batch)]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def main():
    print("| Batch | to_static | ONNX Runtime | PyTorch eager |\n|---|---|---|---|")
    for batch in BATCHES:
        systems = ("ours", "onnx_runtime", "pytorch")
        rounds = [[in_new_process(system, batch) for system in systems] for _ in range(ROUNDS)]
        logits, *expected = (run["logits"] for run in rounds[0])
        for each in expected:
            np.testing.assert_allclose(logits, each, atol=1e-4 * np.abs(each).max())
        own, *peers = (min(run["seconds"] for run in runs) for runs in zip(*rounds))
        print(f"| {batch} | {own * 1e3:.1f} ms | {' | '.join(f'{peer / own:.2f}' for peer in peers)} |", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]))) if sys.argv[1:] else main()
