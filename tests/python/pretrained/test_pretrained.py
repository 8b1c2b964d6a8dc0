"""examples/pretrained: tiny checkpoints against NumPy, and with --all the published ones."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import record
import references
import safetensors.numpy
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import classify
import embed
import finetune
import generate
import hub
import sampan as torch
from decoding import Cache

WORDS = "abcdefghijkl"
IDS = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 11]
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
    "model": {
        "type": "WordPiece",
        "unk_token": "a",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 10,
        "vocab": {word: i for i, word in enumerate(WORDS)},
    },
}


def publish(folder, config, forward):
    """Writes a model's folder, and returns its forward pass."""
    weights = references.Weights()
    forward(weights, IDS)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    return lambda ids: forward(weights, ids)


@pytest.fixture(params=["gpt2", "llama"])
def reference(request, tmp_path):
    family = request.param
    return publish(tmp_path, getattr(references, family.upper()), getattr(references, family))


@pytest.fixture
def command(monkeypatch, capsys):
    def run(example, *arguments):
        monkeypatch.setattr(sys, "argv", [example.__name__, *map(str, arguments)])
        example.main()
        return capsys.readouterr().out

    return run


def continued(forward, ids, count):
    for _ in range(count):
        ids = [*ids, int(forward(ids)[-1].argmax())]
    return ids


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@torch.no_grad()
def test_logits_with_and_without_the_cache(reference, tmp_path):
    model, ids = generate.load(tmp_path), torch.tensor([IDS, IDS[::-1]])
    expected = [reference(IDS), reference(IDS[::-1])]
    assert_near(model(ids), expected)
    caches = [Cache(len(IDS)) for _ in range(model.depth)]
    assert_near(
        torch.cat([model(part, caches) for part in ids.split([3, 1, 6, 1], 1)], 1), expected
    )


def test_generation(reference, tmp_path, command):
    ids = continued(reference, IDS[:2], 10)
    printed = command(generate, "d b", "--model", tmp_path, "--tokens", 10)
    assert printed.split() == [WORDS[i] for i in ids]
    model = generate.load(tmp_path)
    assert list(model.generate(ids[:2], 10, temperature=1e-4)) == ids[2:]
    assert list(model.generate(ids[:2], 10, stop=[ids[2]])) == []
    for prompt in [], IDS:
        with pytest.raises(ValueError, match="needs from 1 to 10"):
            next(model.generate(prompt, 10))


def test_fine_tuning(reference, tmp_path, command):
    (tmp_path / "text").write_text(" ".join(WORDS * 10))
    settings = "--model", tmp_path, "--length", 8, "--lr", 0.03
    printed = command(finetune, tmp_path / "text", tmp_path / "tuned", *settings)
    before, after = map(float, re.findall(r"perplexity \w+: (\S+)", printed))
    assert before > 8 and after < 1.5
    assert command(generate, "e", "--model", tmp_path / "tuned", "--tokens", 4) == "e f g h i\n"
    saved, source = hub.read_weights(tmp_path / "tuned"), hub.read_weights(tmp_path)
    assert all(weight.shape == source[name].shape for name, weight in saved.items())


def test_variants_that_are_not_computed_are_refused(tmp_path):
    for change in {"rope_scaling": {"factor": 8}}, {"rope_parameters": {"rope_type": "yarn"}}:
        publish(tmp_path, references.LLAMA | change, references.llama)
        with pytest.raises(ValueError, match="rope_"):
            generate.load(tmp_path)


def test_embeddings_ignore_padding(tmp_path, command):
    forward = publish(tmp_path, references.BERT, references.bert)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_mean_tokens": true}')
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    means = np.array([forward(ids).mean(0) for ids in ([1, 2], range(6))])
    vectors = embed.Embedder(tmp_path)(["b c", " ".join(WORDS)])
    assert_near(vectors, means / np.linalg.norm(means, axis=1, keepdims=True))
    assert command(embed, "b c", "d", "b c", "--model", tmp_path).startswith(" 1.000  b c\n")


def test_classification(tmp_path, command):
    """The network itself is checked with sampan.vision."""
    state = torch.vision.models.resnet18(num_classes=2).state_dict()
    state |= {"fc.weight": torch.zeros(2, 512), "fc.bias": torch.tensor([1, 3]).log()}
    safetensors.numpy.save_file(
        {name: tensor.numpy() for name, tensor in state.items()}, tmp_path / "model.safetensors"
    )
    recipe = {"input_size": [3, 32, 32], "interpolation": "bicubic", "crop_pct": 0.9}
    recipe |= {"mean": [0.5] * 3, "std": [0.5] * 3}
    config = {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": recipe}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "labels").write_text("junk\nsampan\n")
    record.picture().save(path := tmp_path / "picture.bmp")
    printed = command(classify, path, "--model", tmp_path, "--labels", tmp_path / "labels")
    assert printed == f"{path}: sampan (75.0%), junk (25.0%)\n"


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_transformers_runs_on_sampan(family, tmp_path, request):
    if not request.config.getoption("--all") or find_spec("transformers") is None:
        pytest.skip("needs transformers and --all")
    forward = publish(tmp_path, getattr(references, family.upper()), getattr(references, family))
    program = [record.PATH.with_name("with_transformers.py"), tmp_path, json.dumps(IDS)]
    printed = subprocess.check_output(
        [sys.executable, "-m", "sampan", "run", *program], timeout=120
    )
    results = json.loads(printed)
    assert_near(results["output"], forward(IDS))
    assert results["loss"] < 0.5
    if family != "bert":
        assert results["text"] == continued(forward, IDS, 5)


@pytest.mark.parametrize("name", [*record.LANGUAGE_MODELS, record.MINILM, record.RESNET])
def test_published_models_give_what_they_do_on_pytorch(name, request, command):
    if not request.config.getoption("--all"):
        pytest.skip("downloads the model; pass --all")
    try:
        hub.fetch(name, "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"cannot download the model: {error}")
    recorded = json.loads(record.PATH.read_text())[name]
    if name == record.MINILM:
        result = embed.Embedder(name)(record.SENTENCES)
    elif name == record.RESNET:
        model, prepare = classify.load(name)
        result = model(prepare(record.picture())[None])
    else:
        printed = command(generate, record.PROMPT, "--model", name, "--tokens", 40)
        assert printed == recorded["text"] + "\n"
        ids = hub.read_tokenizer(name).encode(record.PROMPT).ids
        result = generate.load(name)(torch.tensor([ids]))
    assert_near(record.sample(result), recorded["values"])
