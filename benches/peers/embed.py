"""Time a dual encoder's towers in transformers and OpenVINO, as `vlm bench` times them here.

    python benches/peers/embed.py [--model NAME] [--precisions f32 bf16] [--batches 1 16]

Prints one JSON line for each case. The packages are those of scripts/requirements.txt.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import openvino
import torch
import transformers

from timing import DTYPES, median_seconds


def load_tower(model_name: str, case: str, precision: str) -> Any:
    model = transformers.AutoModel.from_pretrained(model_name, dtype=DTYPES[precision]).eval()
    features = model.get_image_features if case == "image" else model.get_text_features
    model.forward = lambda x: features(x).pooler_output
    return model


def sample(config: Any, case: str, batch: int) -> torch.Tensor:
    if case == "image":
        return torch.randn(batch, 3, config.vision_config.image_size, config.vision_config.image_size)
    return torch.randint(config.text_config.vocab_size, (batch, config.text_config.max_position_embeddings))


def in_transformers(model_name: str, case: str, precision: str, x: torch.Tensor) -> Callable[[], object]:
    return partial(load_tower(model_name, case, precision), x.to(DTYPES[precision]) if case == "image" else x)


def in_openvino(graph: Path, precision: str, x: torch.Tensor) -> Callable[[], object]:
    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape(list(x.shape))
    return partial(core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision}), x.numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/siglip-base-patch16-224")
    parser.add_argument("--precisions", nargs="+", choices=list(DTYPES), default=["f32"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    config = transformers.AutoConfig.from_pretrained(arguments.model)

    for case in ["image", "text"]:
        with tempfile.TemporaryDirectory() as scratch:
            graph, tower = Path(scratch, "tower.onnx"), load_tower(arguments.model, case, "f32")
            torch.onnx.export(tower, (sample(config, case, 2),), graph, dynamic_shapes=({0: "batch"},), verbose=False)
            engines: dict[str, Callable[[str, torch.Tensor], Callable[[], object]]] = {
                "transformers": partial(in_transformers, arguments.model, case),
                "openvino": partial(in_openvino, graph),
            }
            for engine, precision, batch in product(engines, arguments.precisions, arguments.batches):
                rate = batch / median_seconds(engines[engine](precision, sample(config, case, batch)))
                line = {"case": case, "engine": engine, "precision": precision, "batch": batch, "per_s": round(rate, 2)}
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
