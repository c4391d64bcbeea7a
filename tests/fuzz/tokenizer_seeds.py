"""Usage: tokenizer_seeds.py FOLDER
The tokenizers of the tests' fixtures, each with one of their texts."""

import json
import sys
from pathlib import Path

from bundle import gguf_header, gguf_setting, write_bundle

FIXTURES = Path("tests/engine/text/fixtures")
MERGE_COUNT = 12
WEIGHTS = [("config.json", b'{"eos_token_id":[1,2]}', 0), ("model.safetensors", b"{}", 0)]
CONTROL, USER_DEFINED = 3, 4


def json_file(name, value):
    return name, json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(), 0


def pair_of(merge):
    return merge.split(" ") if isinstance(merge, str) else merge


def cut_down(model):
    """Most of a fixture is merges, and mutations of one are as good as those of another."""
    dropped = {"".join(pair_of(merge)) for merge in model["merges"][MERGE_COUNT:]}
    dropped -= {"".join(pair_of(merge)) for merge in model["merges"][:MERGE_COUNT]}
    tokens = [token for token in model["vocab"] if token not in dropped]
    return {**model, "vocab": {token: i for i, token in enumerate(tokens)}, "merges": model["merges"][:MERGE_COUNT]}


def folder_files(document):
    added = {str(entry["id"]): entry for entry in document["added_tokens"][:1]}
    config = {"add_bos_token": True, "bos_token": "<s>", "eos_token": {"content": "<s>"}, "added_tokens_decoder": added}
    return [json_file("tokenizer.json", document), json_file("tokenizer_config.json", config), *WEIGHTS]


def gguf_files(document, pre):
    model, added = document["model"], document["added_tokens"]
    tokens = [*model["vocab"], *(entry["content"] for entry in added)]
    settings = {
        "model": {"default": "llama", "gemma4": "gemma4"}.get(pre, "gpt2"),
        "pre": pre,
        "bos_token_id": len(model["vocab"]),
        "eos_token_id": 1,
        "tokens": tokens,
        "token_type": [1] * len(model["vocab"]) + [CONTROL if entry["special"] else USER_DEFINED for entry in added],
        "merges": [" ".join(pair_of(merge)) for merge in model["merges"]],
    }
    if pre == "default":
        settings["scores"] = [-float(i) for i in range(len(tokens))]
    return [("m.gguf", gguf_header([gguf_setting(f"tokenizer.ggml.{k}", v) for k, v in settings.items()]), 0)]


def tiktoken_files():
    lines = json.loads((FIXTURES / "ranks.json").read_text())["cases"][0]["file"].splitlines()[: 256 + MERGE_COUNT]
    special = {str(len(lines)): {"content": "[BOS]", "special": True}}
    config = {"tokenizer_class": "TikTokenTokenizer", "added_tokens_decoder": special}
    return [("tiktoken.model", "\n".join(lines).encode(), 0), json_file("tokenizer_config.json", config), *WEIGHTS]


def main(seeds):
    fixture = json.loads((FIXTURES / "encodings.json").read_text())
    texts = [text.encode() for text in fixture["texts"] if text]
    for i, case in enumerate(fixture["cases"]):
        model = cut_down({**fixture["models"][case["model"]], **case["options"]})
        added = [{**e, "id": len(model["vocab"]) + n} for n, e in enumerate(case["document"]["added_tokens"])]
        document, text = {**case["document"], "added_tokens": added, "model": model}, texts[i % len(texts)]
        write_bundle(Path(seeds, f"folder-{i}"), folder_files(document), text)
        if case.get("gguf_pre"):
            write_bundle(Path(seeds, f"gguf-{i}"), gguf_files(document, case["gguf_pre"]), text)
    write_bundle(Path(seeds, "tiktoken"), tiktoken_files(), texts[0])


main(*sys.argv[1:])
