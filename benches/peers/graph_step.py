"""Time a GraphAdapter step in PyTorch that builds each class's graph, on random vectors.

    python benches/peers/graph_step.py [--classes 1000] [--width 768] [--batch 256]

It is kind to the peer: the nodes' cosines with each other are computed once a step, and only the query's row is multiplied.
"""

import argparse
import json

import torch
from torch.nn.functional import cross_entropy, normalize

from timing import median_seconds


def branch(queries: torch.Tensor, nodes: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    among_nodes = (normalize(nodes) @ normalize(nodes).T).clamp(min=0) + torch.eye(len(nodes))
    links = (normalize(queries) @ normalize(nodes).T).clamp(min=0)
    edges = torch.full((len(nodes) + 1, len(nodes) + 1), 2.0)
    messages = []
    for query, link in zip(queries, links, strict=True):
        edges[1:, 1:], edges[0, 1:], edges[1:, 0] = among_nodes, link, link
        scale = edges.sum(1).rsqrt()
        row = edges[0] * scale[0] * scale
        messages.append(row[0] * query + row[1:] @ nodes)
    return torch.tanh(torch.stack(messages) @ weight + bias)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--batch", type=int, default=256)
    arguments = parser.parse_args()
    classes, width, batch = arguments.classes, arguments.width, arguments.batch

    prompts, means, pictures = torch.randn(classes, width), torch.randn(classes, width), torch.randn(batch, width)
    labels = torch.randint(classes, (batch,))
    weights = [(torch.randn(width, width) / width**0.5).requires_grad_() for _ in range(2)]
    biases = [torch.zeros(classes, width, requires_grad=True) for _ in range(2)]
    optimizer = torch.optim.Adam(weights + biases, 1e-3, fused=True)

    def step() -> None:
        textual, visual = branch(prompts, prompts, weights[0], biases[0]), branch(prompts, means, weights[1], biases[1])
        adapted = 0.6 * prompts + 0.4 * (0.7 * textual + 0.3 * visual)
        optimizer.zero_grad()
        cross_entropy(100 * normalize(pictures) @ normalize(adapted).T, labels).backward()
        optimizer.step()

    print(json.dumps({"case": "graph", "engine": "pytorch", "batch": batch, "per_s": round(1 / median_seconds(step), 2)}))


if __name__ == "__main__":
    main()
