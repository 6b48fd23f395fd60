"""Write a checkpoint of LLaVA-1.5-7B's sizes with random bf16 weights, 14 GB, to measure the memory that loading takes.

    python benches/random_llava.py FOLDER
    /usr/bin/time -v vlm ask photo.jpg "a cat?" --model FOLDER --max-tokens 8 --json

Its tokenizer is the tests' tiny one, so its answers mean nothing.
"""

import json
import shutil
import sys
from pathlib import Path

import safetensors.torch
import torch
import transformers as tf

TINY = Path(__file__).resolve().parents[1] / "vlm/tests/fixtures/llava"
TENSORS_PER_SHARD = 40


def main() -> None:
    folder = Path(sys.argv[1])
    placeholder = tf.LlavaConfig.from_pretrained(TINY).image_token_id
    config = tf.LlavaConfig(
        text_config={"vocab_size": 32064, "max_position_embeddings": 4096}, image_token_id=placeholder
    )
    config.save_pretrained(folder)
    tf.CLIPImageProcessor(size={"shortest_edge": 336}, crop_size=336).save_pretrained(folder)
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(TINY / name, folder)

    with torch.device("meta"):
        shapes = [(name, it.shape) for name, it in tf.LlavaForConditionalGeneration(config).state_dict().items()]
    places: dict[str, str] = {}
    for start in range(0, len(shapes), TENSORS_PER_SHARD):
        shard, file = shapes[start : start + TENSORS_PER_SHARD], f"model-{start}.safetensors"
        tensors = {name: torch.empty(shape, dtype=torch.bfloat16).uniform_(-0.02, 0.02) for name, shape in shard}
        safetensors.torch.save_file(tensors, folder / file)
        places |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


if __name__ == "__main__":
    main()
