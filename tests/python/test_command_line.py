"""The `sampan` command."""

import codecs
import random
import re
import signal
import subprocess
import sys

import pytest

import sampan as torch
from sampan._cli import demo, main
from sampan._cli.corpus import Corpus, read_text

WORDS = ["the", "boat", "drifts", "down", "a", "slow", "river", "past", "cafés\n"]
TEXT = " ".join(random.Random(0).choices(WORDS, k=2000))


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(TEXT, encoding="utf-8")
    return path


@pytest.fixture(autouse=True)
def _short_samples(monkeypatch):
    monkeypatch.setattr(demo, "_SAMPLE_CHARACTERS", 10)


def run(text, folder, *options):
    return main(["demo", str(text), "--out", str(folder), *options])


def test_info():
    output = subprocess.check_output([sys.executable, "-m", "sampan", "info"], text=True)
    assert re.fullmatch(
        r"version: +\S+\ninstruction set: \S+\nthreads: +\d+\ndevices: +cpu(, \w+:\d+)*\n", output
    )


@pytest.mark.parametrize("variable", ["SAMPAN_ISA", "SAMPAN_NUM_THREADS"])
def test_a_bad_variable_gets_a_message(monkeypatch, variable):
    monkeypatch.setenv(variable, "many")
    done = subprocess.run([sys.executable, "-m", "sampan", "info"], text=True, capture_output=True)
    assert done.returncode == 1 and done.stderr.startswith(f"sampan info: {variable} must be")


def test_a_device_that_is_not_there_is_reported(capsys):
    assert not torch.backends.mps.is_available()
    assert main(["demo", "--device", "mps"]) == 1
    assert "cannot use the device mps" in capsys.readouterr().err


def test_the_demo_beats_the_bigram_model(text, tmp_path, capsys):
    assert run(text, tmp_path, "--steps", "50") == 0
    ours, bigram = re.search(r"loss: (\S+) .*model: (\S+)\)", capsys.readouterr().out).groups()
    assert float(ours) < float(bigram)
    pytest.importorskip("matplotlib")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_ctrl_c_saves_and_the_run_resumes_exactly(text, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert run(text, tmp_path / "whole", "--steps", "4") == 0
    step = demo._Training.step

    def interrupted_step(training):
        if len(training.losses) == 1:
            signal.raise_signal(signal.SIGINT)
        step(training)

    monkeypatch.setattr(demo._Training, "step", interrupted_step)
    assert run(text, tmp_path / "parts", "--steps", "4") == 130
    assert run(text, tmp_path / "parts") == 0
    assert "Resuming at step 2 of 4" in capsys.readouterr().out
    whole, parts = (torch.load(tmp_path / name / "checkpoint.pt") for name in ("whole", "parts"))
    assert all(torch.equal(value, parts["model"][key]) for key, value in whole["model"].items())

    text.write_text(TEXT[::-1], encoding="utf-8")
    assert run(text, tmp_path / "parts") == 1
    assert "different text" in capsys.readouterr().err


def test_a_damaged_checkpoint_is_reported_and_kept(text, tmp_path, capsys):
    (tmp_path / "checkpoint.pt").write_bytes(b"PK")
    assert run(text, tmp_path) == 1
    assert "damaged" in capsys.readouterr().err
    assert (tmp_path / "checkpoint.pt").read_bytes() == b"PK"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_give_the_clean_text(text, encoding):
    text.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert read_text(text) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unmarked_utf16_with_zeros_in_its_letters(text, encoding):
    chinese = "一二三四五六七八九十" * 120 + "\n"
    text.write_bytes(chinese.encode(encoding))
    assert read_text(text) == chinese


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (codecs.BOM_UTF8, "empty"),
        (b"a few words", "too short"),
        (TEXT.encode("latin-1"), "cannot decode"),
        (bytes(4000), "cannot decode"),
        (b"some plain words\n" * 99 + b"\0", "binary data"),
        (random.Random(0).randbytes(4000), "cannot decode"),
        (None, "cannot read"),
    ],
    ids=["empty", "mark", "short", "latin-1", "zeros", "stray-zero", "noise", "missing"],
)
def test_bad_text_gets_a_message(tmp_path, capsys, content, message):
    if content is not None:
        (tmp_path / "text").write_bytes(content)
    assert run(tmp_path / "text", tmp_path / "out") == 1
    assert message in capsys.readouterr().err.replace(str(tmp_path), "")
    assert not (tmp_path / "out").exists()


def test_bigram_loss_of_known_texts():
    assert Corpus("ab" * 1000).bigram_loss() < 1e-4
    assert Corpus("aabb" * 1000).bigram_loss() == pytest.approx(0.6931, abs=1e-3)
    assert len(read_text(None)) > 100_000
