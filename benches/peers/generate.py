"""Time a multimodal model in transformers on one untiled picture, as `vlm ask --no-tiles --json` does.

    python benches/peers/generate.py PICTURE [--random] [--device cuda]

It prints one JSON line for each precision. `first_token_s` runs from prepared tensors to the first token, and
`tokens_per_s` covers the next 64.
"""

import argparse
import json
from functools import partial

import transformers as tf
from PIL import Image

from timing import DTYPES, median_seconds

TOKENS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--precisions", nargs="+", choices=DTYPES, default=["f32", "bf16"])
    parser.add_argument("--random", action="store_true", help="random weights, of the model's sizes")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    processor = tf.AutoProcessor.from_pretrained(arguments.model, do_image_splitting=False)
    content = [{"type": "image"}, {"type": "text", "text": "Describe this image in detail."}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=prompt, images=[Image.open(arguments.picture).convert("RGB")], return_tensors="pt")
    for precision in arguments.precisions:
        kind, dtype = tf.AutoModelForImageTextToText, DTYPES[precision]
        if arguments.random:
            model = kind.from_config(tf.AutoConfig.from_pretrained(arguments.model), dtype=dtype).eval()
        else:
            model = kind.from_pretrained(arguments.model, dtype=dtype)
        answer = partial(model.to(arguments.device).generate, **inputs.to(arguments.device), do_sample=False)
        first, whole = (median_seconds(partial(answer, min_new_tokens=n, max_new_tokens=n)) for n in (1, 1 + TOKENS))
        rates = {"first_token_s": round(first, 3), "tokens_per_s": round(TOKENS / (whole - first), 1)}
        print(json.dumps({"engine": "transformers", "precision": precision} | rates), flush=True)


if __name__ == "__main__":
    main()
