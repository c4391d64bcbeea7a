"""Each family against its peers all in RAM, and against the drive with a tenth of its experts cached."""

from collections.abc import Sequence
from pathlib import Path

import pager
import traces
from comparisons import in_ram
from engines import Setup, Shape, traffic

# With as many layers as fit 6 GB.
SHAPES = {
    shape.preset: (shape, layers)
    for shape, layers in [
        (Shape("qwen35moe", "qwen3.6-35b-a3b", 40, 248320), 12),
        (Shape("qwen35", "qwen3.8-27b", 64, 248320, expert_type=None), 24),
        (Shape("gpt-oss", "gpt-oss-20b", 24, 201088, "Q8_0", "MXFP4"), 12),
        (Shape("gemma4", "gemma-4-26b-a4b", 30, 262144), 12),
        (Shape("glm4moelite", "glm-4.7-flash", 47, 154880), 16),
        (Shape("deepseek2", "kimi-k2", 61, 163840, "Q4_K", "Q2_K"), 2),
    ]
}
PARTS = ["ram", "tenth", "overlap"]


def at_a_share(rig: pager.Rig, size: str) -> None:
    steps, recording = 40, rig.model.path.with_name("recorded.trace")
    [reports] = rig.alternate(steps, ["--cache", size])
    rig.decode(steps, "--cache", size, "--record", recording)
    replayed = traces.replayed_hit_rate(rig.setup.sluice, recording, steps, size)
    print(f"Decode at a {size} cache: {pager.shares(reports)}; {traffic(reports)}; replay's {100 * replayed:.1f}%")


def by_family(setup: Setup, folder: Path, presets: Sequence[str], parts: Sequence[str]) -> None:
    for shape, layers in (SHAPES[preset] for preset in presets):
        with setup.sluice.model(folder, layers, shape=shape) as model:
            print(setup.sluice.describe(model))
            if "ram" in parts:
                in_ram(setup, model)
            if "tenth" in parts and shape.expert_type:
                at_a_share(pager.Rig(setup, model, None), "10%")
            if "overlap" in parts and layers > 2 and shape.expert_type:  # a prompt skips the last layer's experts
                pager.prefill(pager.Rig(setup, model, None))
