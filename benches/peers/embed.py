"""Time a dual encoder's towers in transformers and OpenVINO, as `vlm bench` times them here.

    python benches/peers/embed.py [--model NAME | --random] [--device cuda] [--precisions f32 bf16] [--batches 1 16]

Inputs start on the CPU and vectors end there. Prints one JSON line for each case. The packages are those of
scripts/requirements.txt.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
import transformers

from timing import DTYPES, median_seconds

Engine = Callable[[str, torch.Tensor], Callable[[], object]]


def load_tower(model_name: str | None, case: str, precision: str) -> Any:
    if model_name is None:
        model = transformers.AutoModel.from_config(transformers.SiglipConfig(), dtype=DTYPES[precision])
    else:
        model = transformers.AutoModel.from_pretrained(model_name, dtype=DTYPES[precision])
    features = model.get_image_features if case == "image" else model.get_text_features
    model.forward = lambda x: features(x).pooler_output
    return model.eval()


def sample(config: Any, case: str, batch: int) -> torch.Tensor:
    if case == "image":
        return torch.randn(batch, 3, config.vision_config.image_size, config.vision_config.image_size)
    return torch.randint(config.text_config.vocab_size, (batch, config.text_config.max_position_embeddings))


def in_transformers(model_name: str | None, case: str, device: str) -> Engine:
    def prepare(precision: str, x: torch.Tensor) -> Callable[[], object]:
        tower = load_tower(model_name, case, precision).to(device)
        dtype = DTYPES[precision] if case == "image" else x.dtype
        return lambda: tower(x.to(device).to(dtype)).cpu()

    return prepare


def in_openvino(tower: Any, example: torch.Tensor, scratch: Path) -> Engine:
    # A GPU machine need not have it.
    import openvino

    graph = scratch / "tower.onnx"
    torch.onnx.export(tower, (example,), graph, dynamic_shapes=({0: "batch"},), verbose=False)

    def prepare(precision: str, x: torch.Tensor) -> Callable[[], object]:
        core = openvino.Core()
        model = core.read_model(graph)
        model.reshape(list(x.shape))
        return partial(core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision}), x.numpy())

    return prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    engines = ["transformers", "openvino"]
    parser.add_argument("--model", default="google/siglip-base-patch16-224")
    parser.add_argument("--random", action="store_const", const=None, dest="model", help="random SigLIP B/16")
    parser.add_argument("--device", default="cpu", help="for transformers")
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--precisions", nargs="+", choices=list(DTYPES), default=["f32"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    model = arguments.model
    config = transformers.SiglipConfig() if model is None else transformers.AutoConfig.from_pretrained(model)

    for case, name in product(["image", "text"], arguments.engines):
        with tempfile.TemporaryDirectory() as scratch:
            if name == "transformers":
                engine = in_transformers(model, case, arguments.device)
            else:
                engine = in_openvino(load_tower(model, case, "f32"), sample(config, case, 2), Path(scratch))
            for precision, batch in product(arguments.precisions, arguments.batches):
                rate = batch / median_seconds(engine(precision, sample(config, case, batch)))
                line = {"case": case, "engine": name, "precision": precision, "batch": batch, "per_s": round(rate, 2)}
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
