"""The dense workloads and `gru` on a GPU, beside CuPy, `torch.compile` and JAX: `python -m benchmarks.gpu`.

Each measurement has a process of its own, and waits for the device after every call.
"""

import json
import subprocess
import sys
import types

import numpy as np

import to_static as ts
from benchmarks import workloads
from benchmarks.measure import seconds_per_call

# Multiples of each workload's size on the CPU: 32,768 rows of 1,024; 32,768 rows; 256 sequences; a batch of 16,384.
SCALES = {"norm_gelu_softmax": 16, "mlp": 128, "attention_block": 64, "gru": 4096}
SYSTEMS = {"ours": "to_static", "cupy": "CuPy", "torch": "`torch.compile`", "jax": "JAX"}


def _in_cupy(function, arguments):
    import cupy

    arrays = [cupy.asarray(x) for x in arguments]

    def call():
        result = function(*arrays)
        cupy.cuda.Device().synchronize()
        return result

    return call


def ours(name, gradient, arguments):
    return _in_cupy((ts.value_and_grad if gradient else ts.to_static)(getattr(workloads, name)), arguments)


def cupy(name, gradient, arguments):
    workloads.np = __import__("cupy")
    return _in_cupy(getattr(workloads, name), arguments)


def torch(name, gradient, arguments):
    import torch

    shared = {name: getattr(torch, name) for name in ("sqrt", "tanh", "exp", "swapaxes", "zeros_like")}
    workloads.np, function = types.SimpleNamespace(max=torch.amax, **shared), getattr(workloads, name)
    if name == "gru":
        # It would unroll the loop's 200 trips, so only the cell is compiled.
        workloads.gru_cell = torch.compile(workloads.gru_cell, fullgraph=True)
    else:
        function = torch.compile(function, fullgraph=True)
    tensors = [torch.tensor(x, device="cuda", requires_grad=gradient and not k) for k, x in enumerate(arguments)]

    def call():
        value = function(*tensors)
        result = (value.detach(), torch.autograd.grad(value, tensors[0])[0]) if gradient else value
        torch.cuda.synchronize()
        return result

    return call


def jax(name, gradient, arguments):
    import jax

    from benchmarks import measure

    # By default JAX multiplies float32 matrices in TensorFloat-32, which the others do not.
    jax.config.update("jax_default_matmul_precision", "highest")
    if jax.default_backend() != "gpu":
        raise SystemExit("this JAX has no GPU support")
    return measure.jax(name, gradient, arguments)


def measure(system, name, mode):
    call = globals()[system](name, mode == "gradient", workloads.arguments(name, SCALES[name]))
    result = [call() for _ in range(3)][-1]
    return {"seconds": seconds_per_call(call, 1.0), "value": float(result[0] if mode == "gradient" else result)}


def in_new_process(*case):
    done = subprocess.run([sys.executable, "-m", "benchmarks.gpu", *case], capture_output=True, text=True)
    if done.returncode:
        print(f"{' '.join(case)} failed: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def main():
    try:
        ts.set_device("gpu")
    except RuntimeError as error:
        return print(f"Skipped: {error}")
    card = sys.modules["cupy"].cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}. Peers' times are over ours.\n\n| Workload | {' | '.join(SYSTEMS.values())} |\n{'|---' * 5}|")
    for name, mode in ((name, mode) for name in SCALES for mode in ("value", "gradient")):
        own, *peers = (
            None if (system, mode) == ("cupy", "gradient") else in_new_process(system, name, mode) for system in SYSTEMS
        )
        if own is None or not all(np.isclose(peer["value"], own["value"], rtol=1e-3) for peer in peers if peer):
            raise SystemExit(f"{name} failed, or differs from a peer: {own}, {peers}")
        cells = [f"{peer['seconds'] / own['seconds']:.2f}" if peer else "-" for peer in peers]
        print(f"| {name}, {mode} | {own['seconds'] * 1e3:.3f} ms | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]))) if sys.argv[1:] else main()
