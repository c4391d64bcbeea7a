"""Writes kernels/codebook_tables.h from the gguf package (pip install gguf), in the form of codebooks.h."""

from importlib import import_module
from importlib.metadata import version
from pathlib import Path

TYPES = ["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S"]
PER_LINE = 11


def entry(levels: list[int]) -> int:
    width = 16 // len(levels)
    return sum(level << (8 * (w % 2) + width * (w // 2)) for w, level in enumerate(levels))


def table(name: str) -> str:
    quant = getattr(import_module("gguf.quants"), name)
    quant.init_grid()
    rows = quant.grid.reshape(quant.grid_shape).tolist()
    entries = [f"X({entry([quant.grid_map.index(value) for value in row]):#06x})" for row in rows]
    lines = " \\\n".join(f"    {' '.join(entries[i : i + PER_LINE])}" for i in range(0, len(entries), PER_LINE))
    return f"\n#define {name}_TABLE(X) \\\n{lines}\n"


if __name__ == "__main__":
    heading = (
        f"/* Written by scripts/make_codebooks.py. These are constants of the GGUF format, taken from the gguf\n"
        f" * package {version('gguf')} (MIT licence, copyright 2023 Georgi Gerganov). */\n"
        "#pragma once\n\n"
        "// clang-format off\n"
    )
    (Path(__file__).parent.parent / "kernels/codebook_tables.h").write_text(heading + "".join(map(table, TYPES)))
