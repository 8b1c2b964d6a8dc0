"""What quantized weights gain in decoding and lose in perplexity, on the pretrained examples.

With 4 bits, the head keeps 8. `report` starts this file again for each model and width:
precision.py RUNNER MODEL BITS.
"""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import machine
from generation import MODELS, PROMPT, TOKENS
from runners import Runner

WINDOWS, LENGTH = 8, 256


def measure(runner, name, bits):
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "pretrained"))
    import finetune
    import generate
    import hub
    from measure import load_cases

    cases = load_cases(runner)
    model, tokenizer = generate.load(name), hub.read_tokenizer(name)
    if bits == "4":
        cases.nn.quantization.quantize(model, 4, skip=["lm_head"])
    if bits != "32":
        cases.nn.quantization.quantize(model, 8)
    ends = [time.perf_counter() for _ in model.generate(tokenizer.encode(PROMPT).ids, TOKENS)]
    seconds = statistics.median(after - before for before, after in itertools.pairwise(ends))

    texts = sorted(set(topics.values()), key=lambda text: (-len(text), text))[:WINDOWS]
    windows = cases.torch.tensor([tokenizer.encode(text).ids[: LENGTH + 1] for text in texts])
    weights = sys.modules["steps"].weights_read(model)
    return [seconds, weights, finetune.perplexity(model, windows)]


def report(peers, options):
    bandwidth = machine.measure().levels[-1].rate
    print(f"\n{'':24}bits  ms a token  speed-up  of {bandwidth / 1e9:3.0f} GB/s  perplexity")
    for name in MODELS:
        runs = {
            bits: min(
                Runner("sampan").ask("precision.py", name, bits) for _ in range(options.rounds)
            )
            for bits in (32, 8, 4)
        }
        for bits, (seconds, weights, perplexity) in runs.items():
            print(
                f"{name.partition('/')[2]:24}{bits:4}{seconds * 1e3:12.2f}"
                f"{runs[32][0] / seconds:10.2f}{weights / seconds / bandwidth:13.0%}"
                f"{perplexity:12.2f}"
            )


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
