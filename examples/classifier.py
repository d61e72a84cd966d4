"""Train a 784-128-10 classifier on the neuron device.

The images are generated, so nothing is downloaded: each class is a 28 x 28 pattern under noise.
"""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = "neuron"


def noisy_images(patterns: torch.Tensor, count: int) -> TensorDataset:
    labels = torch.randint(len(patterns), (count,))
    return TensorDataset(0.2 * patterns[labels] + torch.randn(count, 28, 28), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="4,096 images instead of 60,000")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    args = parser.parse_args()

    torch.manual_seed(0)
    patterns = torch.randn(10, 28, 28)
    training_set = noisy_images(patterns, 4096 if args.small else 60_000)
    test_images, test_labels = noisy_images(patterns, 1000).tensors
    loader = DataLoader(training_set, batch_size=32, shuffle=True, drop_last=True)

    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    model.to(device)
    if args.compile:
        model.compile(backend="neuron", dynamic=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for epoch in range(3):
        start = time.perf_counter()
        total = torch.zeros((), device=device)
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            total += loss.detach()
        mean = total.item() / len(loader)
        print(f"epoch {epoch}  loss {mean:.4f}  {time.perf_counter() - start:.2f} s")

    with torch.no_grad():
        guesses = model(test_images.to(device)).argmax(dim=1).cpu()
    print(f"test accuracy {(guesses == test_labels).float().mean():.1%}")


if __name__ == "__main__":
    main()
