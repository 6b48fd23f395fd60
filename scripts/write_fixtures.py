"""Write the tests' tiny checkpoints, and what transformers and PyTorch give for them.

    python scripts/write_fixtures.py          # tiny checkpoints; needs no network
    python scripts/write_fixtures.py --real   # also the outputs of the published checkpoints

The packages are those of scripts/requirements.txt.
"""

import argparse
import contextlib
import io
import json
import shutil
import tempfile
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers as tf
from PIL import Image, ImageDraw

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "vlm/tests/fixtures"
PHOTOS = ROOT / "examples/retrieval/photos"

CORPUS = [
    f"a {kind} of {count} {colour} {thing} {place}"
    for kind in ["photo", "drawing"]
    for count in ["two", "three", "many"]
    for colour in ["red", "black", "white"]
    for thing in ["cats", "dogs", "bicycles", "boats"]
    for place in ["on the sofa", "in the snow", "running quickly!"]
]
TEXTS = [
    "a photo of two cats",
    "A Drawing of THREE dogs, running!",
    "  black/white   boats\tin <the> snow?  ",
    "you should've seen the résumé, 42 times",
    "一只猫 🍕",
    "a <sofa> cat",
    "",
    "cats " * 200,
]
REAL_TEXTS = [
    "a photo of a cat",
    "A Rocket, on its Launch-Pad!",
    "  two   cups\tof coffee / tea  ",
    "一只猫在沙发上",
    "发射台上的火箭。",
    "소파 위의 고양이",
    "커피 한 잔, 주세요!",
    "Eine Astronautin im orangefarbenen Anzug",
    unicodedata.normalize("NFD", "고양이 café") + " ｶﾞ\u200b",
    "pizza 🍕",
    "word " * 200,
]
VISION = {"hidden_size": 24, "intermediate_size": 37, "num_hidden_layers": 2, "num_attention_heads": 3}
TEXT = {"hidden_size": 20, "intermediate_size": 33, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False) + "\n")


def edit_json(path: Path, change: Callable[[dict[str, Any]], object]) -> None:
    content = json.loads(path.read_text())
    change(content)
    write_json(path, content)


def rounded(values: torch.Tensor) -> Any:
    return np.round(values.double().numpy(), 7).tolist()


def write_pictures() -> list[Path]:
    """A circle in a wide picture, an odd margin for the crop, a tall picture, one to enlarge, and a strip."""
    folder = FIXTURES / "pictures"
    folder.mkdir()
    paths = []
    random = np.random.default_rng(0)
    for width, height in [(448, 224), (227, 224), (45, 131), (9, 7), (900, 50)]:
        blocks = Image.fromarray(random.integers(0, 256, (5, 7, 3), dtype=np.uint8))
        picture = blocks.resize((width, height), Image.Resampling.NEAREST)
        ImageDraw.Draw(picture).circle((width / 2, height / 2), min(width, height) / 3, fill="red")
        paths.append(folder / f"{width}x{height}.png")
        picture.save(paths[-1], optimize=True)
    return paths


def randomised(model: Any, stored_as: torch.dtype = torch.float32) -> Any:
    """Draws norms and biases too, so that any tensor that is misplaced or not loaded shows."""
    for name, parameter in model.named_parameters():
        is_gain = "norm" in name and name.endswith("weight")
        parameter.copy_((torch.randn_like(parameter) * 0.25 + is_gain).to(stored_as))
    return model.eval()


def image_outputs(embed: Callable[..., Any], processor: Any, pictures: list[Path]) -> list[dict[str, Any]]:
    pixels = processor([Image.open(path).convert("RGB") for path in pictures], return_tensors="pt").pixel_values
    vectors = torch.nn.functional.normalize(embed(pixel_values=pixels))
    return [{"file": path.name, "vector": rounded(vector)} for path, vector in zip(pictures, vectors, strict=True)]


def text_outputs(embed: Callable[..., Any], tokenize: Callable[[str], Any], texts: list[str]) -> list[dict[str, Any]]:
    rows = []
    for text in texts:
        ids = torch.tensor([tokenize(text).input_ids])
        vector = torch.nn.functional.normalize(embed(input_ids=ids))[0]
        rows.append({"text": text, "ids": ids[0].tolist(), "vector": rounded(vector)})
    return rows


def outputs(model: Any, processor: Any, tokenizer: Any, pictures: list[Path], texts: list[str]) -> dict[str, Any]:
    length = model.config.text_config.max_position_embeddings
    padding = "max_length" if model.config.model_type == "siglip" else False
    return {
        "images": image_outputs(lambda **x: model.get_image_features(**x).pooler_output, processor, pictures),
        "texts": text_outputs(
            lambda **x: model.get_text_features(**x).pooler_output,
            lambda text: tokenizer(text, padding=padding, truncation=True, max_length=length),
            texts,
        ),
        "scale": model.logit_scale.exp().item(),
        "bias": model.logit_bias.item() if hasattr(model, "logit_bias") else 0.0,
    }


def save(name: str, parts: list[Any], expected: dict[str, Any]) -> Path:
    for part in parts:
        part.save_pretrained(FIXTURES / name)
    write_json(FIXTURES / f"{name}.json", expected)
    return FIXTURES / name


def trained_bpe(untrained: Any, size: int, **options: Any) -> tuple[dict[str, int], list[tuple[str, ...]]]:
    backend = untrained.backend_tokenizer
    backend.train_from_iterator(CORPUS, tokenizers.trainers.BpeTrainer(vocab_size=size, show_progress=False, **options))
    model = json.loads(backend.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def clip_vocabulary() -> tuple[dict[str, int], list[tuple[str, ...]]]:
    _, merges = trained_bpe(tf.CLIPTokenizer(), 90, end_of_word_suffix="</w>")
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    return {token: id for id, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}, merges


def clip_model(tokenizer: Any, activation: str, stored_as: torch.dtype) -> Any:
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 40, "eos_token_id": tokenizer.eos_token_id}
    config = tf.CLIPConfig(
        vision_config=VISION | {"image_size": 32, "patch_size": 8, "hidden_act": activation, "projection_dim": 11},
        text_config=TEXT | text | {"hidden_act": activation},
        projection_dim=13,
    )
    return randomised(tf.CLIPModel(config), stored_as)


def clip_processor() -> Any:
    return tf.CLIPImageProcessor(size={"shortest_edge": 35}, crop_size={"height": 32, "width": 32})


def write_clip(pictures: list[Path]) -> None:
    vocabulary, merges = clip_vocabulary()
    tokenizer, processor = tf.CLIPTokenizer(vocab=vocabulary, merges=merges), clip_processor()
    # An id above the end marker's, so that pooling at the largest id goes wrong.
    tokenizer.add_tokens(["<sofa>"])
    model = clip_model(tokenizer, "quick_gelu", torch.float32)
    folder = save("clip", [model, tokenizer, processor], outputs(model, processor, tokenizer, pictures, TEXTS))
    # As in the published configs, where this id is wrong.
    edit_json(folder / "config.json", lambda config: config["text_config"].update(eos_token_id=2))

    vision = randomised(tf.CLIPVisionModelWithProjection(model.config.vision_config))
    images = image_outputs(lambda **x: vision(**x).image_embeds, processor, pictures)
    save("clip-vision", [vision, processor], {"images": images})


def write_early_clip(pictures: list[Path]) -> None:
    """Every trait of older published files at once."""
    vocabulary, merges = clip_vocabulary()
    tokenizer = tf.CLIPTokenizer(vocab=vocabulary, merges=merges)
    model = clip_model(tokenizer, "gelu", torch.float16)
    folder = save("clip-early", [], outputs(model, clip_processor(), tokenizer, pictures, TEXTS))
    folder.mkdir()
    weights = {"text_model.embeddings.position_ids": torch.arange(40)[None]}
    for name, tensor in model.state_dict().items():
        early = name.replace(".weight", ".gamma").replace(".bias", ".beta") if "norm" in name else name
        weights[early] = tensor.half()
    torch.save(weights, folder / "pytorch_model.bin")
    config = {
        "model_type": "clip",
        "projection_dim": 13,
        "text_config": {"hidden_size": 512},
        "text_config_dict": TEXT | {"vocab_size": len(tokenizer), "max_position_embeddings": 40, "hidden_act": "gelu"},
        "vision_config": VISION | {"image_size": 32, "patch_size": 8, "hidden_act": "gelu"},
        "vision_config_dict": None,
    }
    write_json(folder / "config.json", config)
    write_json(folder / "preprocessor_config.json", {"size": 35, "crop_size": 32})
    write_json(folder / "vocab.json", vocabulary)
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, merges)]) + "\n")


def siglip_model(tokenizer: Any, text: dict[str, Any], stored_as: torch.dtype) -> Any:
    # Seven does not divide thirty, as fourteen does not divide the published 384.
    config = tf.SiglipConfig(
        vision_config=VISION | {"image_size": 30, "patch_size": 7},
        text_config=TEXT | {"vocab_size": len(tokenizer), "max_position_embeddings": 24, "projection_size": 24} | text,
    )
    return randomised(tf.SiglipModel(config), stored_as)


def write_siglip(pictures: list[Path]) -> None:
    pieces = io.BytesIO()
    # The model records the rules' path, so it is a relative one.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        # These stand for the published 240 kB: the space mark, an accent, and a match that a longer one overrides.
        Path("rules.tsv").write_text("2581\t20\nE9\t65\n4E00\t61\n4E00 53EA\t62\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS), model_writer=pieces, vocab_size=310, hard_vocab_limit=False, minloglevel=2,
            byte_fallback=True, normalization_rule_tsv="rules.tsv", pad_id=0, eos_id=1, unk_id=2, bos_id=-1,
        )  # fmt: skip
    (FIXTURES / "siglip").mkdir()
    (FIXTURES / "siglip/spiece.model").write_bytes(pieces.getvalue())
    tokenizer = tf.SiglipTokenizer(str(FIXTURES / "siglip/spiece.model"))
    processor = tf.SiglipImageProcessor(size={"height": 30, "width": 30})
    model = siglip_model(tokenizer, {}, torch.float32)
    save("siglip", [model, tokenizer, processor], outputs(model, processor, tokenizer, pictures, TEXTS))

    text = randomised(tf.SiglipTextModel(model.config.text_config))
    texts = text_outputs(
        lambda **x: text(**x).pooler_output,
        lambda line: tokenizer(line, padding="max_length", truncation=True, max_length=24),
        TEXTS,
    )
    save("siglip-text", [text, tokenizer], {"texts": texts})


def write_siglip2(pictures: list[Path]) -> None:
    """Gemma's kind of tokenizer, bf16 shards, and the preprocessing inside processor_config.json."""
    controls = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary, merges = trained_bpe(tf.GemmaTokenizer(), 330, special_tokens=controls, max_token_length=6)
    tokenizer = tf.Siglip2Tokenizer(vocab=vocabulary, merges=merges, add_eos_token=True, padding_side="right")
    processor = tf.SiglipImageProcessor(size={"height": 30, "width": 30}, resample=2, image_mean=[0.4, 0.5, 0.6])
    model = siglip_model(tokenizer, {"hidden_act": "silu"}, torch.bfloat16)
    expected = outputs(model, processor, tokenizer, pictures, TEXTS)
    folder = save("siglip2", [tf.SiglipProcessor(processor, tokenizer)], expected)
    model.bfloat16().save_pretrained(folder, max_shard_size="40KB")


def write_block() -> None:
    """PyTorch's decoder layer: self-attention under each kind of mask, then cross-attention."""
    names = {
        "self_attn.out_proj": "attention.sublayer.output",
        "multihead_attn.out_proj": "cross_attention.sublayer.output",
        "linear1": "feed_forward.sublayer.up",
        "linear2": "feed_forward.sublayer.down",
        "norm1": "attention.norm",
        "norm2": "cross_attention.norm",
        "norm3": "feed_forward.norm",
    }
    layer = randomised(torch.nn.TransformerDecoderLayer(6, 2, 9, dropout=0.0, batch_first=True))
    weights = {}
    for name, tensor in layer.state_dict().items():
        owner, kind = name.rsplit(".", 1)
        if kind.startswith("in_proj_"):
            sublayer = "attention" if owner == "self_attn" else "cross_attention"
            for role, part in zip(["query", "key", "value"], tensor.chunk(3), strict=True):
                weights[f"{sublayer}.sublayer.{role}.{kind.removeprefix('in_proj_')}"] = rounded(part.flatten())
        else:
            weights[f"{names[owner]}.{kind}"] = rounded(tensor.flatten())

    x, memory, at = torch.randn(2, 5, 6), torch.randn(2, 3, 6), torch.arange(5)
    later = (at[None] > at[:, None]).expand(2, 5, 5)
    hidden = {"full": later & False, "causal": later, "prefix": later & (at >= torch.tensor([3, 2])[:, None, None])}
    results = {}
    for placement in ["pre", "post"]:
        layer.norm_first = placement == "pre"
        for visibility, mask in hidden.items():
            y = layer(
                x,
                memory,
                tgt_mask=mask.repeat_interleave(2, 0),
                tgt_key_padding_mask=at >= torch.tensor([[5], [4]]),
                memory_key_padding_mask=at[:3] >= torch.tensor([[2], [3]]),
            )
            results[f"{placement} {visibility}"] = rounded(y.flatten())
    content = {"weights": weights, "x": rounded(x.flatten()), "memory": rounded(memory.flatten()), "outputs": results}
    write_json(ROOT / "vlm-core/tests/core/decoder_layer.json", content)


def write_real() -> None:
    folder = ROOT / "vlm/tests/published"
    folder.mkdir(exist_ok=True)
    for name, tokenizer_class in [
        ("siglip-base-patch16-256-multilingual", tf.SiglipTokenizer),
        # The checkpoint names Gemma's class, which skips the lowercasing that the model was trained with.
        ("siglip2-base-patch16-224", tf.Siglip2Tokenizer),
    ]:
        hub_name = f"google/{name}"
        model, tokenizer = tf.SiglipModel.from_pretrained(hub_name), tokenizer_class.from_pretrained(hub_name)
        processor = tf.AutoImageProcessor.from_pretrained(hub_name)
        expected = outputs(model, processor, tokenizer, sorted(PHOTOS.glob("*.jpg"))[:3], REAL_TEXTS)
        write_json(folder / f"{name}.json", expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", action="store_true")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir(parents=True)
    pictures = write_pictures()
    for write in [write_clip, write_early_clip, write_siglip, write_siglip2]:
        write(pictures)
    write_block()
    if arguments.real:
        write_real()


if __name__ == "__main__":
    main()
