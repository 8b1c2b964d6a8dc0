"""Continue a text with GPT-2 or a model of the Llama family."""

import argparse
import sys
import time

import hub
import sampan as torch
from decoding import LanguageModel
from gpt2 import GPT2
from llama import Llama

FAMILIES = {"gpt2": GPT2, "llama": Llama}


def load(name: str, dtype: torch.dtype = torch.float32) -> LanguageModel:
    """The language model in a folder, or of that name on the hub."""
    config = hub.read_config(name)
    if (family := config.get("model_type")) not in FAMILIES:
        raise ValueError(f"{name} is of type {family!r}, not {' or '.join(FAMILIES)}")
    return FAMILIES[family](config, hub.read_weights(name, dtype))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
    parser.add_argument("--chat", action="store_true", help="ask a model that was tuned on ChatML")
    parser.add_argument("--tokens", type=int, default=64, help="the most to write")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    model = load(options.model, getattr(torch, options.dtype)).to(options.device)
    tokenizer, prompt = hub.read_tokenizer(options.model), options.prompt
    if options.chat:
        if len(tokenizer.encode("<|im_start|>", add_special_tokens=False)) != 1:
            parser.error(f"--chat needs ChatML's tokens, which {options.model} lacks")
        prompt = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    else:
        print(prompt, end="")
    end = hub.read_config(options.model).get("eos_token_id")
    stop = end if isinstance(end, list) else [end]
    ids = tokenizer.encode(prompt).ids
    shown = len(tokenizer.decode(ids))

    count, start = 0, time.perf_counter()
    for token in model.generate(ids[:], options.tokens, options.temperature, stop):
        ids.append(token)
        count += 1
        # A character may take several tokens, and is a replacement mark until it is whole.
        text = tokenizer.decode(ids).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = max(shown, len(text))
    print(flush=True)
    print(f"{count} tokens, {count / (time.perf_counter() - start):.1f} a second", file=sys.stderr)


if __name__ == "__main__":
    main()
