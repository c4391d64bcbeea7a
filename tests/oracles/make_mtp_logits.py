"""Records the logits of seeded MTP heads, for a first draft and for a second that follows from it.

LLAMA_CPP_GIANTS is as in make_llama_cpp_logits.py.
"""

import ctypes
import os
import re
import subprocess
import tempfile
from ctypes import POINTER, c_bool, c_float, c_int32, c_void_p
from functools import partial
from pathlib import Path

import make_llama_cpp_logits as llama_cpp
import seeded
import torch
import transformers
from safetensors.torch import load_file
from transformers.modeling_layers import MtpModel

LAYERS = 2
TOKENS = seeded.SHORT.tokens
COUNTS = [2, 21, 65, 70]  # of the tokens before the drafts; the third has its second draft begin a KV block


def record(name, oracle, suffix, cases, open_model):
    """open_model(model, head) gives the model's hidden states, and a function that runs the head on some."""
    results = []
    for family, place in cases:
        with tempfile.TemporaryDirectory() as folder:
            model, head = (Path(folder) / f"{part}{suffix}" for part in ("model", "head"))
            command = [os.environ.get("SLUICE", "build/sluice"), "synth", family, "--type=F32", f"--layers={LAYERS}"]
            command += [] if family in seeded.DENSE else [f"--experts={seeded.EXPERTS}"]
            subprocess.run([*command, f"--mtp={place}", "--out", head], check=True)
            if place == "alone":
                subprocess.run([*command, "--out", model], check=True)
            states, run_head = open_model(model if place == "alone" else head, head)
            logits = []
            for count in COUNTS:
                first, state = run_head(TOKENS[1:count], states[: count - 1])
                second, _ = run_head([*TOKENS[1:count], first.index(max(first))], [*states[: count - 1], state])
                logits += [round(value, 4) for row in (first, second) for value in row[:: seeded.STRIDE]]
        results.append({"family": family, "mtp": place, "logits": logits})
    header = {"oracle": oracle, "suffix": suffix, "layers": LAYERS, "experts": seeded.EXPERTS, "tokens": TOKENS}
    seeded.write_fixture(name, header | {"counts": COUNTS, "stride": seeded.STRIDE}, results)


# ---- llama.cpp

LOAD_MTP_BYTE, CONTEXT_TYPE_WORD, MTP_CONTEXT = 69, 8, 1


def bind(library, symbol, result, *arguments):
    function = getattr(library, symbol)
    function.restype, function.argtypes = result, arguments
    return function


def open_in_llama_cpp(library, model_path, head_path):
    keep_states = bind(library, "_Z26llama_set_embeddings_nextnP13llama_contextbb", None, c_void_p, c_bool, c_bool)
    state_of = bind(library, "_Z30llama_get_embeddings_nextn_ithP13llama_contexti", POINTER(c_float), c_void_p, c_int32)
    width_of = bind(library, "llama_model_n_embd_out", c_int32, c_void_p)

    def load(path):
        parameters = library.llama_model_default_params()
        (c_bool * ctypes.sizeof(parameters)).from_buffer(parameters)[LOAD_MTP_BYTE] = True
        if model := library.llama_model_load_from_file(bytes(path), parameters):
            return model
        raise SystemExit(f"llama.cpp cannot load {path}")

    def run(model, tokens, states=None):
        parameters = library.llama_context_default_params()
        parameters.words[llama_cpp.FLASH_ATTENTION_WORDS["LLAMA_CPP_GIANTS"]] = 0
        parameters.words[CONTEXT_TYPE_WORD] = MTP_CONTEXT if states else 0
        context = library.llama_init_from_model(model, parameters)
        library.llama_set_n_threads(context, 1, 1)
        keep_states(context, True, True)
        size, width = library.llama_vocab_n_tokens(library.llama_model_get_vocab(model)), width_of(model)
        rows = []
        for index, token in enumerate(map(c_int32, tokens)):
            batch = library.llama_batch_get_one(token, 1)
            if states:
                state = (c_float * width)(*states[index])
                batch.arrays[1] = ctypes.addressof(state)
            if library.llama_decode(context, batch) != 0:
                raise SystemExit(f"llama.cpp cannot run {head_path}")
            rows.append((library.llama_get_logits_ith(context, -1)[:size], state_of(context, -1)[:width]))
        library.llama_free(context)
        return rows

    head = load(head_path)
    return [state for _, state in run(load(model_path), TOKENS)], lambda *rows: run(head, *rows)[-1]


# ---- transformers

QWEN_NAMES = {
    "mtp.fc": "eh_proj",
    "mtp.pre_fc_norm_embedding": "enorm",
    "mtp.pre_fc_norm_hidden": "hnorm",
    "mtp.norm": "post_norm",
    "mtp.layers.0": "mtp_block",
}


def load_qwens_head(model, path):
    """transformers has the maths, but not these names."""
    model.config.get_mtp_config = lambda: model.config
    model.config.layer_types = ["full_attention"] * LAYERS
    head = MtpModel(model, 1)
    stems = "|".join(map(re.escape, QWEN_NAMES))
    weights = {key: value for key, value in load_file(path / "model.safetensors").items() if key.startswith("mtp.")}
    head.layers[0].load_state_dict({re.sub(stems, lambda m: QWEN_NAMES[m[0]], k): v for k, v in weights.items()})
    return head


@torch.no_grad()
def open_in_transformers(path, _):
    model = transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32, attn_implementation="eager")
    states = list(model.model(torch.tensor([TOKENS])).last_hidden_state[0])
    model._keys_to_ignore_on_load_unexpected = [rf"model\.layers\.{LAYERS}\."]  # by which it finds the head
    model.config.num_mtp_layers, model.config.mtp_mlp_layer_types = 1, ["sparse"]
    head = load_qwens_head(model, path) if "qwen" in model.config.model_type else MtpModel.from_pretrained(model)

    @torch.no_grad()
    def run_head(tokens, rows):
        positions = torch.arange(len(tokens))[None]
        if "qwen" in model.config.model_type:
            positions = positions[None]
        state = head.forward_layer(0, torch.stack(rows)[None], positions, None, torch.tensor([tokens]))[0, -1]
        return model.lm_head(state).tolist(), state

    return states, run_head


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    cases = [(family, "inside") for family in ("qwen35", "qwen35moe", "deepseek2", "glm4moelite")]
    record("mtp_transformers.json", f"transformers {transformers.__version__}", "", cases, open_in_transformers)
    if prefix := os.environ.get("LLAMA_CPP_GIANTS"):
        cases = [("qwen35", "inside"), ("qwen35moe", "alone"), ("glm4moelite", "inside")]
        cases += [("glm-dsa", "alone"), ("deepseek4", "alone")]
        opener = partial(open_in_llama_cpp, llama_cpp.open_library(prefix))
        record("mtp_llama_cpp.json", "unslothai/llama.cpp 13f76e69f", ".gguf", cases, opener)
    else:
        print("skipped: mtp_llama_cpp.json stays as it is. Give LLAMA_CPP_GIANTS=PREFIX to make it afresh.")
