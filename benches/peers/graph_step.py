"""Time a GraphAdapter step in PyTorch that builds each class's graph, on random vectors.

    python benches/peers/graph_step.py [--classes 1000] [--width 768] [--batch 256] [--shared-cosines]

A class's graph is its prompt and every node, with all their cosines. With `--shared-cosines`, those among the nodes are
computed once a step, and copied into each graph. Either way, only the prompt's own row is multiplied.
"""

import argparse
import json

import torch
from torch.nn.functional import cross_entropy, normalize

from timing import median_seconds


def messages(queries: torch.Tensor, nodes: torch.Tensor, shares_cosines: bool) -> torch.Tensor:
    identity, stacked = torch.eye(len(nodes) + 1), torch.cat([queries[:1], nodes])
    units = normalize(stacked)
    shared = (units @ units.T).clamp(min=0) + identity
    edges, rows = shared.clone(), []
    for query in queries:
        stacked[0], units[0] = query, normalize(query, dim=0)
        if shares_cosines:
            edges.copy_(shared)
            edges[0, 1:] = edges[1:, 0] = (units[1:] @ units[0]).clamp(min=0)
        else:
            edges = (units @ units.T).clamp_(min=0).add_(identity)
        scale = edges.sum(1).rsqrt()
        rows.append((edges[0] * scale[0] * scale) @ stacked)
    return torch.stack(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--shared-cosines", action="store_true")
    arguments = parser.parse_args()
    classes, width, batch = arguments.classes, arguments.width, arguments.batch

    prompts, means, pictures = torch.randn(classes, width), torch.randn(classes, width), torch.randn(batch, width)
    labels = torch.randint(classes, (batch,))
    weights = [(torch.randn(width, width) / width**0.5).requires_grad_() for _ in range(2)]
    biases = [torch.zeros(classes, width, requires_grad=True) for _ in range(2)]
    optimizer = torch.optim.Adam(weights + biases, 1e-3, fused=True)

    def step() -> None:
        textual, visual = (
            torch.tanh(messages(prompts, nodes, arguments.shared_cosines) @ weight + bias)
            for nodes, weight, bias in zip([prompts, means], weights, biases, strict=True)
        )
        adapted = 0.6 * prompts + 0.4 * (0.7 * textual + 0.3 * visual)
        optimizer.zero_grad()
        cross_entropy(100 * normalize(pictures) @ normalize(adapted).T, labels).backward()
        optimizer.step()

    print(
        json.dumps({"case": "graph", "engine": "pytorch", "batch": batch, "per_s": round(1 / median_seconds(step), 3)})
    )


if __name__ == "__main__":
    main()
