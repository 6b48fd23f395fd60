"""Time full-size ViLT, BLIP and LXMERT with random weights in transformers, and beside each, `vlm bench fused`.

    python benches/peers/fused.py [--vlm PROGRAM] [--device cuda] [--batches 1 16] [MODEL...]

Inputs start on the CPU and results end there. Prints one JSON line for each case.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers as tf

from timing import median_seconds

ANSWERS = 3129
QUESTION, REGIONS = 16, 36
Inputs = dict[str, torch.Tensor]


def build(name: str) -> tuple[Any, list[Any], Inputs]:
    """The model, its processors, and one sample as they would prepare a 640×480 photo."""
    question = {"input_ids": torch.randint(1000, 2000, (1, QUESTION))}
    if name == "vilt":
        model = tf.ViltForQuestionAnswering(tf.ViltConfig(num_labels=ANSWERS))
        return model, [tf.ViltImageProcessor()], question | {"pixel_values": torch.randn(1, 3, 384, 512)}
    if name == "lxmert":
        regions = {"visual_feats": torch.randn(1, REGIONS, 2048), "visual_pos": torch.rand(1, REGIONS, 4)}
        return tf.LxmertForQuestionAnswering(tf.LxmertConfig(num_qa_labels=ANSWERS)), [], question | regions
    config = tf.BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"initializer_range": 0.02})
    photo = {"pixel_values": torch.randn(1, 3, 384, 384)}
    if name == "blip-vqa":
        return tf.BlipForQuestionAnswering(config), [tf.BlipImageProcessor()], question | photo
    return tf.BlipForConditionalGeneration(config), [tf.BlipImageProcessor()], photo


def predict(name: str, model: Any, inputs: Inputs, device: str) -> object:
    inputs = {key: value.to(device) for key, value in inputs.items()}
    if name.startswith("blip"):
        return model.generate(**inputs, max_new_tokens=3 if name == "blip-vqa" else 12).cpu()
    return model(**inputs)[0].cpu()


def tokenizer() -> Any:
    named = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1037: "a"}
    return tf.BertTokenizer(vocab={named.get(id, f"w{id}"): id for id in range(30522)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["vilt", "lxmert", "blip-vqa", "blip-caption"])
    parser.add_argument("--vlm", default="vlm")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    arguments = parser.parse_args()
    for name in arguments.models:
        model, processors, sample = build(name)
        with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
            for part in [model.eval(), tokenizer(), *processors]:
                part.save_pretrained(folder)
            for batch in arguments.batches:
                inputs = {key: torch.cat([value] * batch) for key, value in sample.items()}
                call: Callable[[], object] = partial(
                    predict, name, model.to(arguments.device), inputs, arguments.device
                )
                theirs = batch / median_seconds(call)
                options = ["--model", folder, "--device", arguments.device, "--batch", str(batch), "--json"]
                ours = json.loads(subprocess.check_output([arguments.vlm, "bench", "fused", *options]))
                beside = {"case": name, "transformers_f32": round(theirs, 3), "ratio": round(ours["per_s"] / theirs, 2)}
                print(json.dumps(ours | beside), flush=True)


if __name__ == "__main__":
    main()
