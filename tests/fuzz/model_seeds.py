"""Usage: model_seeds.py gguf|safetensors FOLDER
The headers of a small model of each family. Their tokenizers, which have a fuzzer of their own, are left out."""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from bundle import LIST, TEXT, gguf_header, gguf_setting, write_bundle

# A family, its flags for both formats, and those for a folder alone.
MODELS = [
    ("llama", "--layers 1", ""),
    ("mixtral", "--layers 1 --experts 2 --shards 2", "--type FP8"),
    ("olmoe", "--layers 1 --experts 4", "--type INT4_PACKED"),
    ("qwen3moe", "--layers 1 --experts 4", "--type NVFP4_PACKED"),
    ("granitemoe", "--layers 1 --experts 4", "--type MXFP4_PACKED"),
    ("gpt-oss", "--layers 2 --experts 4", ""),
    ("gemma4", "--layers 2 --experts 4", ""),
    ("qwen35moe", "--layers 2 --experts 4", ""),
    ("qwen35", "--layers 1 --mtp inside", ""),
    ("deepseek2", "--layers 2 --experts 8", ""),
    ("glm-dsa", "--layers 2 --experts 4", "--type INT8_PACKED"),
    ("kimi-k3", "--layers 2 --experts 4", ""),
    ("deepseek4", "--layers 2 --experts 4", "--type FP8 --expert-type MXFP4_PACKED"),
    ("inkling", "--layers 2 --experts 4", ""),
]
NUMBER_BYTES = [1, 1, 2, 2, 4, 4, 4, 1, None, None, 8, 8, 8]
ADVICE = b'{"temperature": 0.6, "top_k": 20, "do_sample": true, "suppress_tokens": [1, 2]}'


def read_number(file, size):
    return int.from_bytes(file.read(size), "little")


def read_value(file, kind):
    if kind == LIST:
        item_kind, count = read_number(file, 4), read_number(file, 8)
        return struct.pack("<IQ", item_kind, count) + b"".join(read_value(file, item_kind) for _ in range(count))
    if kind == TEXT:
        size = read_number(file, 8)
        return struct.pack("<Q", size) + file.read(size)
    return file.read(NUMBER_BYTES[kind])


def read_gguf(path):
    with path.open("rb") as file:
        file.seek(8)
        tensor_count, setting_count = read_number(file, 8), read_number(file, 8)
        settings = [gguf_setting("general.alignment", 32), gguf_setting("general.sampling.temp", 0.5)]
        for _ in range(setting_count):
            key, kind = read_value(file, TEXT), read_number(file, 4)
            setting = key + struct.pack("<I", kind) + read_value(file, kind)
            settings += [] if b"tokenizer." in key else [setting]
        table = b""
        for _ in range(tensor_count):
            name, rank = read_value(file, TEXT), read_number(file, 4)
            table += name + struct.pack("<I", rank) + file.read(8 * rank + 12)
    return path.name, gguf_header(settings, tensor_count) + table, 1 << 36


def read_member(path):
    if path.suffix == ".json":
        return path.name, b"".join(path.read_bytes().split()), 0
    with path.open("rb") as file:
        header = file.read(read_number(file, 8))
        return path.name, header, path.stat().st_size - file.tell()


def seed_files(is_gguf, family, flags, folder):
    out = folder / ("m.gguf" if is_gguf else "m")
    command = [os.environ["SLUICE"], "synth", family, "--sparse", "--vocab", "260", "--out", out, *flags.split()]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    if is_gguf:
        return [read_gguf(path) for path in sorted(folder.iterdir())]
    kept = [p for p in sorted(out.iterdir()) if p.suffix != ".jinja" and not p.name.startswith(("tok", "gen"))]
    return [read_member(path) for path in kept] + [("generation_config.json", ADVICE, 0)] * (family == "llama")


def main(model_format, seeds):
    is_gguf = model_format == "gguf"
    for family, flags, folder_flags in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            files = seed_files(is_gguf, family, flags if is_gguf else f"{flags} {folder_flags}", Path(folder))
        write_bundle(Path(seeds, family), files)


main(*sys.argv[1:])
