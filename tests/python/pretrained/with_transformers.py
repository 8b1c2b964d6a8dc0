"""A program for PyTorch: with_transformers.py FOLDER IDS. It prints its results as JSON."""

import json
import sys

import torch
import transformers

folder, ids = sys.argv[1], torch.tensor([json.loads(sys.argv[2])])
results = {}
if transformers.AutoConfig.from_pretrained(folder).model_type == "bert":
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    results["output"] = model.bert(ids).last_hidden_state[0].tolist()
else:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    results["output"] = model(ids).logits[0].tolist()
    results["text"] = model.generate(ids, max_new_tokens=5, eos_token_id=None)[0].tolist()

optimizer = torch.optim.AdamW(model.parameters(), lr=0.005)
for _ in range(150):
    optimizer.zero_grad()
    model(ids, labels=ids).loss.backward()
    optimizer.step()
model.save_pretrained(f"{folder}/trained")
results["loss"] = type(model).from_pretrained(f"{folder}/trained")(ids, labels=ids).loss.item()
print(json.dumps(results))
