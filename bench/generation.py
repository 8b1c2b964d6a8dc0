"""Greedy generation with the pretrained examples, beside Hugging Face's transformers on PyTorch.

`report` runs this file once per model and framework, as `generation.py FRAMEWORK MODEL`.
"""

import json
import sys
import time
from pathlib import Path

from runners import Runner

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
PROMPT = "The small boats of the river delta carry rice and fruit to market, and each morning"
TOKENS = 64
# Of the largest logit.
TOLERANCE = 1e-4


def with_sampan(name):
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "pretrained"))
    import generate
    import hub
    import sampan

    model, prompt = generate.load(name), hub.read_tokenizer(name).encode(PROMPT).ids
    with sampan.no_grad():
        logits = model(sampan.tensor([prompt]))
    return logits, lambda count: list(model.generate(prompt, count))


def with_transformers(name):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")

    @torch.inference_mode()
    def write(count):
        ids = model.generate(**prompt, max_new_tokens=count, do_sample=False)
        return ids[0, -count:].tolist()

    with torch.no_grad():
        return model(**prompt).logits, write


def measure(framework, name):
    """In float32, and with the reading of the prompt counted."""
    logits, write = (with_sampan if framework == "sampan" else with_transformers)(name)
    write(4)
    start = time.perf_counter()
    tokens = write(TOKENS)
    rate = TOKENS / (time.perf_counter() - start)
    return {"rate": rate, "tokens": tokens, "logits": logits[0, :, ::17].flatten().tolist()}


def report(peers, options):
    runners = [Runner("sampan"), *filter(None, [peers.get("transformers")])]
    titles = "".join(f"{runner.name:>14}" for runner in runners)
    print(f"\n{'tokens per second':24}{titles}{'  speed-up  logit error' * (len(runners) > 1)}")
    for name in MODELS:
        row = f"{name.partition('/')[2]:24}"
        runs = [[r.ask("generation.py", name) for r in runners] for _ in range(options.rounds)]
        best = [max(each, key=lambda run: run["rate"]) for each in zip(*runs, strict=True)]
        row += "".join(f"{each['rate']:14.1f}" for each in best)
        if len(best) == 1:
            print(row, flush=True)
            continue
        ours, theirs = best
        pairs = zip(ours["logits"], theirs["logits"], strict=True)
        error = max(abs(a - b) for a, b in pairs) / max(map(abs, theirs["logits"]))
        print(f"{row}{ours['rate'] / theirs['rate']:10.2f}{error:13.0e}", flush=True)
        if not error <= TOLERANCE or ours["tokens"] != theirs["tokens"]:
            raise SystemExit(f"The results differ on {name}.")


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
