"""Write the tests' tiny checkpoints, and what transformers, PyTorch and other references give for them.

    python scripts/write_fixtures.py                 # every group; needs no network
    python scripts/write_fixtures.py layers losses   # these groups alone
    python scripts/write_fixtures.py --real          # also the outputs of the published checkpoints

The packages are those of scripts/requirements.txt. The group `metrics` also needs Java.
"""

import argparse
import shutil

import torch

from fixtures import (
    assistants,
    backbones,
    beams,
    block,
    connectors,
    dual_encoders,
    extractors,
    fused,
    layers,
    losses,
    metrics,
    pictures,
    published,
    task_metrics,
    training,
)
from fixtures.common import FIXTURES

# Each group starts from the same seed, so it gives the same bytes alone as with the others.
GROUPS = {
    "pictures": [pictures.write],
    "dual-encoders": [dual_encoders.write, block.write],
    "backbones": [backbones.write],
    "assistants": [assistants.write, connectors.write],
    "fused": [fused.write],
    "extractors": [extractors.write],
    "layers": [layers.write],
    "losses": [losses.write],
    "training": [training.write],
    "metrics": [metrics.write, beams.write],
    "task-metrics": [task_metrics.write],
}
PUBLISHED = {
    "dual-encoders": published.write_dual_encoders,
    "backbones": published.write_backbones,
    "fused": fused.write_published,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--real", action="store_true", help="also download and run the groups' published checkpoints")
    arguments = parser.parse_args()
    if unknown := [group for group in arguments.groups if group not in GROUPS]:
        parser.error(f"no group named {unknown[0]}; choose from {', '.join(GROUPS)}")

    torch.set_grad_enabled(False)
    if not arguments.groups:
        shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir(parents=True, exist_ok=True)
    chosen = [group for group in GROUPS if group in arguments.groups or not arguments.groups]
    for group in chosen:
        torch.manual_seed(0)
        for write in GROUPS[group]:
            write()
    # Last, so that a failed download leaves the tiny fixtures whole.
    for group in chosen:
        if arguments.real and group in PUBLISHED:
            PUBLISHED[group]()


if __name__ == "__main__":
    main()
