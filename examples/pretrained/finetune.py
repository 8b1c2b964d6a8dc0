"""Fine-tune a language model on a text file, and save it as a folder that generate.py reads."""

import argparse
import json
import math
import shutil
from pathlib import Path

import hub
import sampan as torch
from decoding import LanguageModel
from generate import load
from sampan import Tensor
from sampan.nn import functional as F
from sampan.safetensors import save_file


def next_token_loss(model: LanguageModel, windows: Tensor) -> Tensor:
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def perplexity(model: LanguageModel, windows: Tensor) -> float:
    losses = [float(next_token_loss(model, window[None])) for window in windows]
    return math.exp(sum(losses) / len(losses))


def save(model: LanguageModel, source: str, folder: Path) -> None:
    """Write what `transformers` can open too."""
    folder.mkdir(parents=True, exist_ok=True)
    config = hub.read_config(source) | {"dtype": "float32", "torch_dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    save_file(model.published_weights(), folder / "model.safetensors", {"format": "pt"})
    if folder.resolve() != Path(source).resolve():
        shutil.copyfile(hub.fetch(source, "tokenizer.json"), folder / "tokenizer.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="its last tenth is held out")
    parser.add_argument("output", type=Path, help="the folder to write")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=64, help="tokens in a window")
    parser.add_argument("--lr", type=float, default=5e-5)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    torch.manual_seed(0)
    ids = hub.read_tokenizer(options.model).encode(options.text.read_text()).ids
    if len(ids) <= 10 * options.length:
        parser.error(f"{options.text} has {len(ids)} tokens, too few for ten windows")
    windows = torch.tensor(ids, device=options.device).unfold(0, options.length + 1, options.length)
    training, held_out = windows.tensor_split([len(windows) - len(windows) // 10])

    # Steps write to private copies of the mapped pages, so the downloaded file stays as it is.
    model = load(options.model).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters(), options.lr)
    print(f"held-out perplexity before: {perplexity(model, held_out):.2f}")
    for step in range(1, options.steps + 1):
        loss = next_token_loss(model, training[torch.randint(len(training), (options.batch,))])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    print(f"held-out perplexity after: {perplexity(model, held_out):.2f}")
    save(model, options.model, options.output)


if __name__ == "__main__":
    main()
