"""Writes recorded.json: what the published models give with transformers and torchvision.

Run it with an interpreter that has those. The tests import only the inputs from here.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image

PATH = Path(__file__).with_name("recorded.json")
LANGUAGE_MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
PROMPT = "A sampan is a small wooden boat, which"
SENTENCES = ["A boat drifts down the river.", "Naïve Bayes!", "The ferry is late. " * 80]


def picture():
    y, x = np.mgrid[:300, :400]
    channels = [x * y // 97, np.hypot(x - 200, y - 120) * 5, (x // 40 + y // 30) % 2 * 200]
    return Image.fromarray((np.stack(channels, 2) % 256).astype(np.uint8))


def sample(tensor):
    """About a hundred elements from all over a tensor."""
    values = tensor.detach().numpy().ravel()
    return [float(f"{value:.8g}") for value in values[:: values.size // 100 | 1]]


def main():
    import torch
    import torchvision
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchvision import transforms as T
    from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

    torch.set_grad_enabled(False)
    recorded = {}
    for name in LANGUAGE_MODELS:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
        inputs = tokenizer(PROMPT, return_tensors="pt")
        text = tokenizer.decode(model.generate(**inputs, max_new_tokens=40, do_sample=False)[0])
        recorded[name] = {"values": sample(model(**inputs).logits), "text": text}

    settings = {"padding": True, "truncation": True, "max_length": 256, "return_tensors": "pt"}
    inputs = AutoTokenizer.from_pretrained(MINILM)(SENTENCES, **settings)
    states, mask = AutoModel.from_pretrained(MINILM)(**inputs)[0], inputs.attention_mask[..., None]
    means = (states * mask).sum(1) / mask.sum(1)
    recorded[MINILM] = {"values": sample(means / means.norm(dim=1, keepdim=True))}

    model = torchvision.models.resnet18().eval()
    model.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")))
    resized = T.CenterCrop(224)(T.Resize(235, T.InterpolationMode.BICUBIC)(picture()))
    x = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(T.ToTensor()(resized))
    recorded[RESNET] = {"values": sample(model(x[None]))}
    PATH.write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()
