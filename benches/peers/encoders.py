"""Time an image encoder, a detector or a text encoder in transformers.

    python benches/peers/encoders.py [--model NAME] [--precisions f32 bf16] [--batches 1 16] [--length 64]

Only the forward pass is timed. Pictures have the size that the model's processor gives a 640×480 photo, and texts have
`--length` tokens. Prints one JSON line for each case. The packages are those of scripts/requirements.txt.
"""

import argparse
import json
from functools import partial
from typing import Any

import torch
import transformers
from PIL import Image

from timing import DTYPES, median_seconds


def load(model_name: str, precision: str) -> Any:
    is_detector = transformers.AutoConfig.from_pretrained(model_name).model_type == "detr"
    auto_class = transformers.AutoModelForObjectDetection if is_detector else transformers.AutoModel
    return auto_class.from_pretrained(model_name, dtype=DTYPES[precision]).eval()


def sample(model: Any, batch: int, length: int) -> torch.Tensor:
    if model.main_input_name == "input_ids":
        return torch.randint(model.config.vocab_size, (batch, length))
    processor = transformers.AutoImageProcessor.from_pretrained(model.name_or_path)
    shape = processor(Image.new("RGB", (640, 480)), return_tensors="pt").pixel_values.shape[1:]
    return torch.randn(batch, *shape, dtype=model.dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/vit-base-patch16-224")
    parser.add_argument("--precisions", nargs="+", choices=list(DTYPES), default=["f32"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--length", type=int, default=64)
    arguments = parser.parse_args()

    for precision in arguments.precisions:
        model = load(arguments.model, precision)
        for batch in arguments.batches:
            with torch.inference_mode():
                rate = batch / median_seconds(partial(model, sample(model, batch, arguments.length)))
            line = {"case": "encoder", "engine": "transformers", "precision": precision, "batch": batch}
            print(json.dumps(line | {"per_s": round(rate, 2)}), flush=True)


if __name__ == "__main__":
    main()
