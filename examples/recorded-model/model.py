"""Runs a small next-token model, and saves its weights, input and output as raw arrays."""

import sys
from pathlib import Path

import layers
import torch

TOKENS, VOCABULARY, WIDTH, HIDDEN = 48, 320, 128, 352


def random(*shape):
    return torch.nn.Parameter((torch.randn(shape) / shape[-1] ** 0.5).half())


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = random(VOCABULARY, WIDTH)
        self.norm = torch.nn.Parameter((1 + torch.rand(WIDTH)).half())
        self.gate = random(HIDDEN, WIDTH)
        self.up = random(HIDDEN, WIDTH)
        self.down = random(WIDTH, HIDDEN)
        self.bias = random(VOCABULARY)

    def forward(self, tokens):
        state = layers.embed(tokens, self.table)
        normed = layers.rms_norm(state, self.norm)
        hidden = layers.swiglu(layers.linear(normed, self.gate), layers.linear(normed, self.up))
        layers.accumulate(state, layers.linear(hidden, self.down))
        return layers.softmax(layers.linear(state, self.table, self.bias))


def main(folder):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device).requires_grad_(False)
    tokens = torch.randint(VOCABULARY, (TOKENS,)).to(device)
    arrays = {**model.state_dict(), "tokens": tokens, "expected": model(tokens)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensor in arrays.items():
        tensor.cpu().numpy().tofile(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
