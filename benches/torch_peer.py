"""evofa's network and EvoFA in PyTorch, with the same optimisations: a separable first block, analytic gradients.

Usage: torch_peer.py job|train|onnx DIRECTORY [cpu|cuda] [THREADS]
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]
Adapter = tuple[Tensor, Tensor, Tensor]
# The normalisation after a convolution, given the block index.
Norm = Callable[[Tensor, int], Tensor]


def load_job(directory: Path, device: str) -> tuple[dict[str, Any], Weights]:
    job = json.loads((directory / "job.json").read_text())
    values, arrays = np.fromfile(directory / "job.bin", "<f4"), {}
    for name, shape in job["shapes"].items():
        chunk, values = np.split(values, [np.prod(shape)])
        is_index = name.startswith(("support", "queries", "source_rows", "orders", "labels"))
        arrays[name] = torch.tensor(
            chunk.reshape(shape), dtype=torch.long if is_index else torch.float32, device=device
        )
    for block in (1, 2, 3):
        arrays[f"kernel{block}"] = (
            arrays[f"kernel{block}"].permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        )
    return job, arrays


def embed_windows(w: Weights, windows: Tensor, norm: Norm | None = None) -> Tensor:
    nodes = (((windows - w["centre"]) @ w["whitener"]).unflatten(1, (-1, 5)) @ w["feature"] + w["positions"]).relu()
    factors = []
    for axis in (0, 1):
        scores = nodes @ w[f"scorer{axis}"]
        planes = torch.cat([scores[:, order] for order in w["orders"]], 2) * w["plane_scale"] + w["plane_shift"]
        line = functional.conv1d(planes.transpose(1, 2), w[f"taps{axis}"].permute(2, 1, 0), w["shift0"], padding=1)
        factors.append(functional.max_pool1d(norm(line, 0) if norm else line, 2).transpose(1, 2).contiguous())
    images = (factors[0][:, :, None] + factors[1][:, None]).relu_().permute(0, 3, 1, 2)
    for block in (1, 2, 3):
        images = functional.conv2d(images, w[f"kernel{block}"], None if norm else w[f"shift{block}"], padding=1)
        images = norm(images, block) if norm else images
        images = (functional.max_pool2d(images, 2) if images.shape[2] >= 4 else images).relu()
    return images.mean((2, 3))


def step_adapter(
    weights: Adapter, point: Adapter, samples: Tensor, target: Tensor, pair_weights: Tensor, rate: float
) -> Adapter:
    """`samples` are (episodes, snapshots, rows, width). Updates `weights` with the gradient at `point`."""
    (episodes, snapshots, rows, width), (w1, b1, w2) = samples.shape, point
    inputs = torch.cat([samples.flatten(1, 2), target], 1)
    hidden = torch.baddbmm(b1, inputs, w1).relu_()
    sources, targets = (hidden @ w2).split([snapshots * rows, target.shape[1]], 1)
    points = torch.cat([sources.unflatten(1, (snapshots, rows)), targets[:, None].expand(-1, snapshots, -1, -1)], 2)
    points = (points - points.mean(2, keepdim=True)).flatten(0, 1)
    gram = points @ points.mT
    half_norms = gram.diagonal(dim1=1, dim2=2)[..., None] / 2
    gamma = (len(pair_weights) - 1) / (8 * half_norms.sum(1, keepdim=True)).clamp_min(1e-12)
    kernel = gram.sub_(half_norms).sub_(half_norms.mT).mul_(gamma).exp_()
    coefficients = kernel.clone()
    for factor in (2, 4, 8, 16):
        coefficients.add_(kernel.square_(), alpha=factor)
    coefficients.mul_(pair_weights).diagonal(dim1=1, dim2=2).sub_(coefficients.sum(2))
    gradients = (coefficients @ points).mul_(gamma * (-0.4 * rate / snapshots)).view(episodes, snapshots, -1, width)
    output_grad = torch.cat([gradients[:, :, :rows].flatten(1, 2), gradients[:, :, rows:].sum(1)], 1)
    hidden_grad = (output_grad @ w2.mT).mul_(hidden.sign())
    w1, b1, w2 = weights
    return (
        torch.baddbmm(w1, inputs.mT, hidden_grad),
        b1 + hidden_grad.sum(1, keepdim=True),
        torch.baddbmm(w2, hidden.mT, output_grad),
    )


def compute_distances(adapter: Adapter, support: Tensor, queries: Tensor, ways: int) -> Tensor:
    support, queries = ((rows @ adapter[0] + adapter[1]).relu() @ adapter[2] for rows in (support, queries))
    return (queries[:, :, None] - support.unflatten(1, (ways, -1)).mean(2)[:, None]).square().sum(3)


def run_standard_job(job: dict[str, Any], w: Weights, window_batch_size: int, episode_batch_size: int) -> list[float]:
    """ProtoNet's accuracy at each shot count, and then with EvoFA."""
    embeddings, scores = torch.cat([embed_windows(w, batch) for batch in w["windows"].split(window_batch_size)]), []
    for shots in job["shots"]:
        sizes, correct = [15, 3 * shots], torch.zeros(2, device=embeddings.device)
        pair_weights = torch.block_diag(*(torch.full((n, n), 1 / (n * (n - 1))) for n in sizes))
        pair_weights = (
            pair_weights.where(pair_weights > 0, -1 / (sizes[0] * sizes[1])).fill_diagonal_(0).to(embeddings.device)
        )
        batches = (w[name].split(episode_batch_size) for name in (f"support{shots}", f"queries{shots}", "source_rows"))
        for support, queries, source_rows in zip(*batches, strict=True):
            target, count = embeddings[support], len(support)
            slow = initial = w["w1"].expand(count, -1, -1), w["b1"].expand(count, 1, -1), w["w2"].expand(count, -1, -1)
            for iteration in source_rows.unbind(1):
                (inner_samples, outer_samples), fast = w["sources"][iteration].unbind(1), slow
                for sample in inner_samples.split(1, 1):
                    fast = step_adapter(fast, fast, sample, target, pair_weights, job["rate"])
                slow = step_adapter(slow, fast, outer_samples, target, pair_weights, job["rate"])
            for index, adapter in enumerate([initial, slow]):
                correct[index] += (
                    compute_distances(adapter, target, embeddings[queries], 3).argmin(2) == w["labels"][queries]
                ).sum()
        scores.append(correct / w[f"queries{shots}"].numel())
    return list(torch.stack(scores).T.flatten().tolist())


def make_train_step(w: Weights) -> Callable[[], object]:
    """Returns a training step like evofa's: 32 windows, a ProtoNet loss and an MSE loss to a linear projection."""
    parameters = [
        tensor.requires_grad_()
        for name, tensor in w.items()
        if name.startswith(("feature", "positions", "scorer", "taps", "kernel", "plane", "w1", "b1", "w2"))
    ]
    norms = torch.nn.ModuleList(
        [torch.nn.BatchNorm1d(len(w["b1"])), *(torch.nn.BatchNorm2d(len(w["b1"])) for _ in range(3))]
    ).to(w["b1"].device)
    optimizer, projection = (
        torch.optim.AdamW([*parameters, *norms.parameters()], fused=True),
        w["whitener"][:, : len(w["b1"])],
    )

    def train_step() -> object:
        windows = w["windows"][torch.randint(len(w["windows"]), (32,))]
        outputs = (
            embed_windows(w, windows, lambda images, block: norms[block](images)) @ w["w1"] + w["b1"]
        ).relu() @ w["w2"]
        labels = torch.arange(24, device=windows.device) % 8
        loss = functional.cross_entropy(-(outputs[8:, None] - outputs[:8]).square().sum(2), labels)
        loss = loss + functional.mse_loss(outputs, windows @ projection)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return train_step


def time_calls(function: Callable[[], Any], count: int = 1) -> tuple[float, Any]:
    start = time.perf_counter()
    results = [function() for _ in range(count)]
    return (time.perf_counter() - start) / count, results[-1]


def main(task: str, path: str, device: str = "cpu", threads: str = "0") -> dict[str, Any]:
    torch.set_num_threads(int(threads) or torch.get_num_threads())
    job, w = load_job(Path(path), device)
    if task == "onnx":
        backbone, shapes = torch.nn.Module().eval(), {"windows": {0: "count"}}
        backbone.forward = lambda windows: embed_windows(w, windows)
        file = f"{path}/backbone.onnx"
        torch.onnx.export(backbone, (w["windows"][:16],), file, dynamic_shapes=shapes, external_data=False)
        return {}
    if task == "train":
        train_step = make_train_step(w)
        time_calls(train_step, 5)
        return {"seconds": time_calls(train_step, 30)[0]}
    batches = (len(w["windows"]), 200) if device == "cuda" else (16, 50)
    with torch.inference_mode():
        run_standard_job(job | {"shots": job["shots"][: None if device == "cuda" else 1]}, w, *batches)
        seconds, accuracies = time_calls(lambda: run_standard_job(job, w, *batches))
    return {"seconds": seconds, "accuracies": accuracies}


if __name__ == "__main__":
    # Disable TF32, because evofa computes in full float32.
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    print(json.dumps(main(*sys.argv[1:])))
