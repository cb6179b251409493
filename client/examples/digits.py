"""Trains a small network on scikit-learn's digits through the PyTorch drop-in.

Kill the server or this script at any time, and start it again: training carries on. A twin of the
network is trained by torch.optim, to show that the two never part.
"""

import argparse
import copy
import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

import stepwell
from stepwell.torch import RemoteOptimizer

BATCH_SIZE = 64
TRAINING_ROWS = 1500
TOLERANCE = 1e-9

images, labels = map(torch.tensor, load_digits(return_X_y=True))
images /= 16


def train(model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> float:
    # A batch follows from its step number, so a restarted script needs no file of its own.
    rows = torch.randint(TRAINING_ROWS, [BATCH_SIZE], generator=torch.Generator().manual_seed(step))
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
    torch.autograd.backward(loss)
    optimizer.step()
    return loss.item()


def distance(a: nn.Module, b: nn.Module) -> float:
    pairs = zip(a.parameters(), b.parameters(), strict=True)
    return max((x - y).abs().max().item() for x, y in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server")
    parser.add_argument("--session", default="digits")
    parser.add_argument("--steps", type=int, default=2000)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10))
    twin = copy.deepcopy(model)
    local = torch.optim.AdamW(twin.parameters(), lr=0.01)
    local_schedule = torch.optim.lr_scheduler.CosineAnnealingLR(local, args.steps)

    with stepwell.Client(args.server) as client:
        schedule = {"kind": "cosine", "steps": args.steps}
        remote = RemoteOptimizer(
            model.named_parameters(), client, args.session, "adamw", lr=0.01, schedule=schedule
        )
        print(f"starting at step {remote.step_count}", flush=True)
        farthest = 0.0
        for step in range(1, args.steps + 1):
            train(twin, local, step)
            local_schedule.step()
            if step > remote.step_count:
                loss = train(model, remote, step)
                if step % 50 == 0:
                    print(f"step {step}: loss {loss:.4f}", flush=True)
            if step == remote.step_count:
                farthest = max(farthest, distance(model, twin))

    right = model(images[TRAINING_ROWS:]).argmax(dim=1) == labels[TRAINING_ROWS:]
    print(f"accuracy on unseen digits: {right.double().mean():.3f}")
    print(f"largest distance from torch.optim: {farthest:.1e}")
    if farthest > TOLERANCE:
        sys.exit("the two parted")


if __name__ == "__main__":
    try:
        main()
    except stepwell.Error as error:
        sys.exit(str(error))
