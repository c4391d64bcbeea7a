"""Records llama.cpp's logits for a seeded model of each family, and in each weight type.

LLAMA_CPP is the prefix under which build 9222 is installed, such as a conda environment with llama.cpp=9222.
LLAMA_CPP_GIANTS is that of a build which has the four families that came later.
"""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_float, c_int32, c_uint64, c_void_p
from functools import partial
from pathlib import Path

import seeded


class Parameters(ctypes.Structure):
    """Room for either of the library's parameter structs, which it fills with defaults."""

    _fields_ = [("words", c_int32 * 16), ("rest", c_uint64 * 64)]


FLASH_ATTENTION_WORDS = {"LLAMA_CPP": 11, "LLAMA_CPP_GIANTS": 12}  # of the context's parameters


class Batch(ctypes.Structure):
    _fields_ = [("token_count", c_int32), ("arrays", c_void_p * 6)]


LogSink = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)

SIGNATURES = {
    "llama_log_set": (None, LogSink, c_void_p),
    "llama_backend_init": (None,),
    "llama_model_default_params": (Parameters,),
    "llama_context_default_params": (Parameters,),
    "llama_model_load_from_file": (c_void_p, c_char_p, Parameters),
    "llama_init_from_model": (c_void_p, c_void_p, Parameters),
    "llama_set_n_threads": (None, c_void_p, c_int32, c_int32),
    "llama_model_get_vocab": (c_void_p, c_void_p),
    "llama_vocab_n_tokens": (c_int32, c_void_p),
    "llama_batch_get_one": (Batch, POINTER(c_int32), c_int32),
    "llama_decode": (c_int32, c_void_p, Batch),
    "llama_get_logits_ith": (POINTER(c_float), c_void_p, c_int32),
    "llama_free": (None, c_void_p),
    "llama_model_free": (None, c_void_p),
}


@LogSink
def show_errors(level, text, _):
    if level == 4:
        print(text.decode(errors="replace"), end="")


def open_library(prefix):
    library = ctypes.CDLL(str(Path(prefix) / "lib" / "libllama.so"))
    for name, (result, *arguments) in SIGNATURES.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = arguments
    library.llama_log_set(show_errors, None)
    library.llama_backend_init()
    return library


def logits_of(library, flash_attention_word, path, tokens):
    parameters = library.llama_context_default_params()
    parameters.words[flash_attention_word] = 0  # it adds up values in half precision
    model = library.llama_model_load_from_file(bytes(path), library.llama_model_default_params())
    context = model and library.llama_init_from_model(model, parameters)
    if not context:
        raise SystemExit(f"llama.cpp cannot load {path}")
    library.llama_set_n_threads(context, 1, 1)
    size = library.llama_vocab_n_tokens(library.llama_model_get_vocab(model))
    rows = []
    for token in map(c_int32, tokens):
        if library.llama_decode(context, library.llama_batch_get_one(token, 1)) != 0:
            raise SystemExit(f"llama.cpp cannot run {path}")
        rows.append(library.llama_get_logits_ith(context, -1)[:size])
    library.llama_free(context)
    library.llama_model_free(model)
    return rows


def record(variable, name, oracle, cases, trial):
    """In a process of its own, as two builds of the library cannot share one."""
    if not os.environ.get(variable):
        print(f"skipped: {name} stays as it is. Give {variable}=PREFIX to make it afresh.")
    elif os.fork() == 0:
        run = partial(logits_of, open_library(os.environ[variable]), FLASH_ATTENTION_WORDS[variable])
        seeded.record(name, oracle, "model.gguf", cases, run, trial)
        raise SystemExit
    elif os.wait()[1] != 0:
        raise SystemExit(1)


if __name__ == "__main__":
    cases = [(*shape, "F32") for shape in seeded.SHAPES]
    cases += [("qwen3moe", "tiny", "F16"), ("mixtral", "tiny", "BF16"), ("granitemoe", "tiny", "Q8_0")]
    cases += [("llama", "tiny", "Q4_0"), ("olmoe", "tiny", "Q5_0"), ("qwen3moe", "tiny", "Q4_K")]
    cases += [("olmoe", "tiny", "Q5_K"), ("llama", "tiny", "Q6_K"), ("gpt-oss", "tiny", "MXFP4")]
    cases += [("qwen35moe", "tiny", "Q4_K"), ("gemma4", "tiny", "Q8_0"), ("deepseek2", "tiny", "Q4_K")]
    record("LLAMA_CPP", "llama_cpp.json", "llama.cpp b9222", cases, seeded.SHORT)
    cases = [(family, "tiny", "F32") for family in seeded.GIANTS]
    record("LLAMA_CPP_GIANTS", "llama_cpp_long.json", "unslothai/llama.cpp 13f76e69f", cases, seeded.LONG)
