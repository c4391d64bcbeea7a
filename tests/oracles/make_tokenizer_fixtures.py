"""Writes tests/engine/text/fixtures/*.json: what Hugging Face's `tokenizers` and `tiktoken` make of some awkward texts.

splits.json has the pieces under each model's published patterns; encodings.json has the ids under small tokenizers, and
ranks.json those under a small tiktoken.model.
"""

import base64
import json
from pathlib import Path

import tiktoken
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

FIXTURES = Path(__file__).resolve().parents[1] / "engine" / "text" / "fixtures"
MARK = "\u2581"

TEXTS = [
    "Hello world, it's 12345 o'clock; they'RE sure we'Ll see 'tis THE'S end.",
    "  two  spaces\t\ttabs \n \r\n\n  x\u00a0y\u3000 z\u180e \u180ew\u0085\u001c  1   ",
    "parseHTTPResponse2XML(a_b->c); // ok/\n/*.5e-10*/\r\n#include <x.h>\n\n\treturn $v+=~0;",
    "cafe\u0301 caf\u00e9 \u0301a \u01c5x A\u030a\u0323 \u212b \u1112\u1161\u11ab \uac00\u11a7 Stra\u00dfe",
    "日本語のテキスト、カタカナー。中文abc漢X々〆㐀 龦 한국어 ①²٣٤٥٦",
    "नमस्ते दुनिया สวัสดี مَرْحَبًا ПриветМир ʰA",
    "👩‍👩‍👧 🦙!!\n€5 \x00nul\x7f \u00ad\ufeff",
]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}"
LOWER = r"\p{Ll}\p{Lm}\p{Lo}\p{M}"
GPT_2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
GPT_4 = CONTRACTION + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + BLANKS
QWEN_2 = GPT_4.replace("{1,3}", "")
QWEN_35 = CONTRACTION + "|" + LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + BLANKS
DEEPSEEK = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|" + BLANKS
)


def cased_words(ending, only=""):
    upper, lower = f"[{UPPER}{only}]", f"[{LOWER}{only}]"
    return f"{LEAD}{upper}*{lower}+{ending}|{LEAD}{upper}+{lower}*{ending}"


GPT_4O = cased_words(CONTRACTION + "?") + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + BLANKS
TEKKEN = cased_words("") + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + BLANKS
KIMI = (
    r"[\p{Han}]+|"
    + cased_words(CONTRACTION + "?", only=r"&&[^\p{Han}]")
    + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    + BLANKS
)

DEEPSEEK_PASSES = [r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", DEEPSEEK]

RULES = {
    "gpt-2 mpt olmo": [GPT_2],
    "refact smollm starcoder": [r"\p{N}", GPT_2],
    "glm4 llama-bpe llama3 llama-v3 dbrx smaug-bpe": [GPT_4],
    "qwen2 deepseek-r1-qwen": [QWEN_2],
    "qwen35": [QWEN_35],
    "gpt-4o inkling llama4": [GPT_4O],
    "tekken": [TEKKEN],
    "kimi-k2": [KIMI],
    "deepseek-v3 joyai-llm": DEEPSEEK_PASSES,
}


def joined(numbers):
    return " ".join(map(str, numbers))


def split_case(names, patterns):
    splitter = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns])
    sizes = [joined(len(piece.encode()) for piece, _ in splitter.pre_tokenize_str(text)) for text in TEXTS]
    return {"names": names.split(), "patterns": patterns, "piece_sizes": sizes}


def train(pre_tokenizer, texts, alphabet):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=len(alphabet) + 200, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), model["merges"]


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def byte_model():
    """Trained on unsplit text, so that a piece cut elsewhere gives other ids. No merge makes its last token."""
    speller = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = [letter for letter in speller.alphabet() if letter != "\u0104"]  # as in SmolLM2, byte 4 has no token
    tokens, merges = train(speller, TEXTS, alphabet)
    return {"type": "BPE", "vocab": numbered([*tokens, "\u0120whole"]), "merges": [" ".join(pair) for pair in merges]}


def character_model():
    """As converted from SentencePiece: any two tokens merge that make a third, the lowest id first."""
    tokens, _ = train(pre_tokenizers.Metaspace(split=False), TEXTS[:3] + ["日本 日本", "\n" * 9, "\n" * 9], [])
    merges = [
        [token[:cut], token[cut:]]
        for token in tokens
        for cut in range(1, len(token))
        if token[:cut] in tokens and token[cut:] in tokens
    ]
    vocab = numbered(["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *tokens])
    return {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>", "fuse_unk": True}


def byte_level(use_regex=True, add_prefix_space=False):
    return {"type": "ByteLevel", "use_regex": use_regex, "add_prefix_space": add_prefix_space, "trim_offsets": True}


def split(pattern, behavior="Isolated", kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": behavior == "Removed"}


def steps(*pretokenizers):
    return {"type": "Sequence", "pretokenizers": pretokenizers}


def digits(individual):
    return {"type": "Digits", "individual_digits": individual}


def metaspace(scheme, cuts):
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": cuts}


def added(content, *flags):
    return {"content": content} | {
        flag: flag in flags for flag in ["special", "lstrip", "rstrip", "normalized", "single_word"]
    }


NFC = {"type": "NFC"}
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
LEGACY = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": MARK}, MARK_SPACES]}
NOTHING = {"type": "Sequence", "normalizers": []}
UNSPLIT = byte_level(use_regex=False)
PLAIN = [added("<s>", "special"), added("<think>"), added("<think>>"), added("k>>>")]
FLAGGED = [added("<s>", "special", "rstrip"), added("<think>", "lstrip"), added("e\u0301!", "normalized")]
ADDED_TEXTS = [
    "",
    "<s>Hello<s> world \u3000<think>\u00a0 x<think>>>> <s>\n\u2003 <think <s",
    f" a whole wor\x04ld{MARK}x caf\u00e9! cafe\u0301! \u00e9!",
    "\n" * 11 + " x\n\n\n     <0x0A>\n<s> \n",
]

FALLBACK = {"byte_fallback": True}
WHOLE = {"ignore_merges": True}
# name: model, its options, normalizer, pre-tokenizer, added tokens, and what a GGUF file calls the same
CASES = {
    "gpt-2": ("bytes", {}, None, byte_level(), PLAIN, "gpt-2"),
    "olmoe": ("bytes", {}, NFC, byte_level(), PLAIN, "olmo"),
    "smollm": ("bytes", {}, None, steps(digits(True), byte_level()), PLAIN, "smollm"),
    "qwen": ("bytes", {}, NFC, steps(split(QWEN_2), UNSPLIT), PLAIN, "qwen2"),
    "llama-3": ("bytes", WHOLE, None, steps(split(GPT_4), UNSPLIT), PLAIN, "llama-bpe"),
    "qwen-3.5": ("bytes", {}, NFC, steps(split(QWEN_35), UNSPLIT), PLAIN, "qwen35"),
    "gpt-oss": ("bytes", WHOLE, None, steps(split(GPT_4O), UNSPLIT), PLAIN, "gpt-4o"),
    "glm": ("bytes", WHOLE, None, steps(split(GPT_4), UNSPLIT), PLAIN, "glm4"),
    "deepseek": ("bytes", {}, NOTHING, steps(*map(split, DEEPSEEK_PASSES), UNSPLIT), PLAIN, "deepseek-v3"),
    "prefixed": ("bytes", {}, NFC, steps(digits(False), byte_level(add_prefix_space=True)), FLAGGED, None),
    "matches only": ("bytes", {"unk_token": "?"}, None, steps(split(r"\S+", "Removed"), UNSPLIT), PLAIN, None),
    "odd cuts": ("bytes", {}, None, steps(split(".", kind="String"), split("(?=l)"), UNSPLIT), PLAIN, None),
    "llama-2": ("characters", FALLBACK, LEGACY, None, PLAIN, "default"),
    "llama-2 flagged": ("characters", FALLBACK, LEGACY, None, FLAGGED, None),
    "gemma-4": ("characters", FALLBACK, MARK_SPACES, split(" ", "MergedWithPrevious", "String"), PLAIN, "gemma4"),
    "mixtral": ("characters", FALLBACK, None, metaspace("first", False), PLAIN, None),
    "no fallback": ("characters", {}, None, metaspace("always", True), PLAIN, None),
}


def encoding_case(name, model_table):
    model_name, options, normalizer, pre_tokenizer, tokens, gguf_pre = CASES[name]
    model = model_table[model_name] | options
    tokens = [token | {"id": len(model["vocab"]) + number} for number, token in enumerate(tokens)]
    document = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "added_tokens": tokens}
    tokenizer = Tokenizer.from_str(json.dumps(document | {"model": model}))
    return {
        "name": name,
        "model": model_name,
        "options": options,
        "gguf_pre": gguf_pre,
        "document": document,
        "ids": [joined(tokenizer.encode(text).ids) for text in TEXTS + ADDED_TEXTS],
    }


def ranks_case(model, texts):
    """The byte model as a tiktoken.model, and as Kimi's GGUF files have it. No listed merge makes the last tokens."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + place): byte for place, byte in enumerate(others)}
    vocab = numbered([*model["vocab"], "\u0104", "qjz", "qj", "jzq", "zq"])
    ranks = {bytes(map(byte_of.get, spelling)): rank for spelling, rank in vocab.items()}
    named = [added("<s>", "special"), added("<think>"), added("<|im_end|>", "special")]
    specials = {f"<|reserved_token_{token}|>": token for token in range(len(ranks) + len(named), len(ranks) + 256)}
    specials |= {token["content"]: len(ranks) + place for place, token in enumerate(named)}
    encoding = tiktoken.Encoding("small", pat_str=KIMI, mergeable_ranks=ranks, special_tokens=specials)
    return {
        "file": "".join(f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items()),
        "config": {"added_tokens_decoder": {specials[token["content"]]: token for token in named}},
        "document": {
            "model": {"vocab": vocab, "merges": model["merges"]},
            "added_tokens": [token | {"id": specials[token["content"]]} for token in named],
        },
        "ids": [joined(encoding.encode(text, allowed_special="all")) for text in texts],
    }


def write(name, cases, **shared):
    """One case to a line, which keeps the file short and its changes readable."""
    head = "".join(f'"{key}": {json.dumps(value)},\n' for key, value in shared.items())
    lines = ",\n".join(json.dumps(case) for case in cases)
    (FIXTURES / name).write_text(f'{{\n{head}"cases": [\n{lines}\n]}}\n')


def main():
    FIXTURES.mkdir(parents=True, exist_ok=True)
    write("splits.json", [split_case(names, patterns) for names, patterns in RULES.items()], texts=TEXTS)
    model_table = {"bytes": byte_model(), "characters": character_model()}
    cases = [encoding_case(name, model_table) for name in CASES]
    write("encodings.json", cases, texts=TEXTS + ADDED_TEXTS, models=model_table)
    texts = [*TEXTS, *ADDED_TEXTS, "qjzz jzqjzq<|im_end|>"]
    write("ranks.json", [ranks_case(model_table["bytes"], texts)], texts=texts)


if __name__ == "__main__":
    main()
