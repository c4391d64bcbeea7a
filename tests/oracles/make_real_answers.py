"""Records transformers' greedy answers, in float32, for two real models. It takes 8 GiB of memory."""

import seeded
import torch
import transformers

MODELS = {
    "granite.json": "ibm-granite/granite-3.1-1b-a400m-instruct",
    "smollm2.json": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
PROMPTS = ["The capital of France is", "def fibonacci(n):\n"]
STEP_COUNT, TOP_COUNT = 8, 5


def answer(model, tokenizer, prompt):
    """For each step, the best tokens and their logits; the first of them is fed back."""
    tokens = tokenizer(prompt, add_special_tokens=False).input_ids
    chosen, steps = [], []
    for _ in range(STEP_COUNT):
        with torch.no_grad():
            best = model(torch.tensor([tokens + chosen])).logits[0, -1].topk(TOP_COUNT)
        steps.append({"tokens": best.indices.tolist(), "logits": [round(value, 4) for value in best.values.tolist()]})
        chosen.append(steps[-1]["tokens"][0])
    return {"prompt": prompt, "tokens": tokens, "text": tokenizer.decode(chosen), "steps": steps}


def record(fixture, name):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, local_files_only=True)
    except OSError:
        print(f"skipped: {fixture} stays as it is. `sluice pull {name}` fetches the model.")
        return
    header = {"oracle": f"transformers {transformers.__version__}", "model": name}
    seeded.write_fixture(fixture, header, [answer(model, tokenizer, prompt) for prompt in PROMPTS])


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    for fixture, name in MODELS.items():
        record(fixture, name)
