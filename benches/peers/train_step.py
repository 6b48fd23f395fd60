"""Time PyTorch's training step for the transformers of `vlm bench train-small train-base`.

    python benches/peers/train_step.py [--cases small base] [--precisions f32 bf16] [--device cuda]

A step is the forward pass, the backward pass and fused AdamW. bf16 is autocast over f32 weights.
"""

import argparse
import json

import torch
from torch import nn
from torch.nn import functional

from timing import median_seconds

# Depth, width, batch and tokens.
CASES = {"small": (6, 256, 32, 96), "base": (12, 768, 8, 196)}
HEAD_WIDTH = 64


def steps_a_second(case: str, precision: str, device: str) -> float:
    depth, width, batch, tokens = CASES[case]

    def block() -> nn.ModuleList:
        feed_forward = [nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)]
        projection = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        return nn.ModuleList([projection, nn.Linear(width, width), nn.Sequential(*feed_forward)])

    blocks = nn.ModuleList(block() for _ in range(depth)).to(device)
    optimizer = torch.optim.AdamW(blocks.parameters(), lr=1e-4, fused=True)
    inputs = torch.randn(batch, tokens, width, device=device)

    def step() -> None:
        x = inputs
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16"):
            for projection, output, feed_forward in blocks:
                heads = projection(x).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
                x = x + output(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
                x = x + feed_forward(x)
        loss = x.float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return 1 / median_seconds(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--precisions", nargs="+", default=["f32", "bf16"], choices=["f32", "bf16"])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for case in arguments.cases:
        for precision in arguments.precisions:
            rate = round(steps_a_second(case, precision, arguments.device), 3)
            print(json.dumps({"case": f"train-{case}", "engine": "pytorch", "precision": precision, "per_s": rate}))


if __name__ == "__main__":
    main()
