"""`sampan demo`: train a character-level GPT."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

import sampan
from sampan import distributed
from sampan._cli.corpus import Corpus, read_text
from sampan._cli.errors import INTERRUPTED, UserError
from sampan._cli.gpt import CONTEXT, GPT, next_character_loss
from sampan._cli.run import become_job

_BATCH = 16
_DEFAULT_STEPS = 1200
# More passes than this over a short text only memorise it.
_MAX_DEFAULT_PASSES = 8
_PEAK_RATE = 3e-3
_WARM_UP_STEPS = 50
_SAVE_SECONDS = 60
_SAMPLE_CHARACTERS = 400


class _Training:
    """Everything that a run needs to go on exactly where it stopped."""

    def __init__(self, corpus: Corpus, device: sampan.device) -> None:
        sampan.manual_seed(0)
        self.corpus = corpus
        self.model = GPT(len(corpus.alphabet)).to(device)
        self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()
        self.replica = (
            sampan.nn.parallel.DistributedDataParallel(self.model, gradient_as_bucket_view=True)
            if self.ranks > 1
            else self.model
        )
        self.optimizer = sampan.optim.AdamW(
            self.model.parameters(), betas=(0.9, 0.99), weight_decay=0.1
        )
        self.losses: list[float] = []
        passes = _MAX_DEFAULT_PASSES * corpus.train.numel() // (_BATCH * CONTEXT)
        self.steps = min(_DEFAULT_STEPS, max(passes, _WARM_UP_STEPS))

    def step(self) -> None:
        # The batch and the rate depend on the step's number alone, so there is no state to save.
        done, text = len(self.losses), self.corpus.train
        generator = sampan.Generator().manual_seed(done + 1)
        starts = sampan.randint(0, text.numel() - CONTEXT, (_BATCH, 1), generator=generator)
        warm_up = min(1.0, (done + 1) / _WARM_UP_STEPS)
        decay = 0.525 + 0.475 * math.cos(math.pi * done / self.steps)
        self.optimizer.param_groups[0]["lr"] = _PEAK_RATE * warm_up * decay

        self.optimizer.zero_grad()
        own = starts[self.rank :: self.ranks]
        loss = next_character_loss(self.replica, text[own + sampan.arange(CONTEXT + 1)])
        # The ranks' mean is then the batch's, even if their shares differ.
        loss = loss * (len(own) * self.ranks / _BATCH)
        loss.backward()
        sampan.nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], 1.0)
        self.optimizer.step()
        self.losses.append(distributed.functional.all_reduce(loss.detach().cpu(), "avg").item())

    def save(self, path: Path) -> None:
        if self.rank != 0:
            return
        state = {
            "text_sha256": self.corpus.digest,
            "alphabet": self.corpus.alphabet,
            "step": len(self.losses),
            "steps": self.steps,
            "losses": sampan.tensor(self.losses),
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }
        sampan.save(state, path)

    def load(self, path: Path) -> None:
        advice = "delete it or choose another folder with --out"
        try:
            state = sampan.load(path, map_location="cpu")
            if state["text_sha256"] != self.corpus.digest:
                raise UserError(f"{path} was trained on a different text; {advice}")
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.losses, self.steps = state["losses"].tolist(), state["steps"]
        except (RuntimeError, pickle.UnpicklingError, LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"cannot resume: {path} is damaged or not the demo's ({error}); {advice}"
            ) from None


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and termination into a flag, so that neither lands in the middle of a step."""
    stop = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM)
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _on_any_rank(condition: bool) -> bool:
    return bool(distributed.functional.all_reduce(sampan.tensor(condition), "max"))


def _train(training: _Training, checkpoint: Path) -> bool:
    """Train and save; False if asked to stop."""
    losses = training.losses
    with _stop_requests() as stop:
        # Saving first shows at once that the folder can be written.
        training.save(checkpoint)
        saved_at = time.monotonic()
        with tqdm(
            total=training.steps,
            initial=len(losses),
            unit="step",
            mininterval=0.5,
            disable=training.rank != 0,
        ) as bar:
            while not (stopped := _on_any_rank(stop.is_set())) and len(losses) < training.steps:
                training.step()
                recent = losses[-20:]
                bar.set_postfix_str(f"loss {sum(recent) / len(recent):.3f}", refresh=False)
                bar.update()
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    training.save(checkpoint)
                    saved_at = time.monotonic()
        training.save(checkpoint)
    return not stopped


def _plot(losses: list[float], held_out: float, bigram: float, path: Path) -> str:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        return "not drawn; install matplotlib for a picture of the loss"
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, linewidth=0.8, label="training")
    axes.axhline(
        bigram, color="grey", linestyle="--", label=f"bigram model, held out: {bigram:.3f}"
    )
    axes.plot([len(losses)], [held_out], "o", label=f"GPT, held out: {held_out:.3f}")
    axes.set(xlabel="step", ylabel="loss (nats per character)", title="Character-level GPT")
    axes.legend()
    figure.savefig(path, dpi=120)
    return str(path)


def run_on_ranks(
    count: int, text: Path | None, steps: int | None, folder: Path, device: str
) -> NoReturn:
    Corpus(read_text(text))  # so that a bad text is reported once
    options = [f"--out={folder}", f"--device={device}", *([f"--steps={steps}"] if steps else [])]
    become_job(count, ["-m", "sampan", "demo", *options, *(["--", str(text)] if text else [])])


def run(text: Path | None, steps: int | None, folder: Path, device: sampan.device) -> int:
    """Train or resume, report, and return the exit status."""
    corpus = Corpus(read_text(text))
    distributed.init_process_group()
    try:
        if distributed.get_world_size() > _BATCH:
            raise UserError(f"a batch of {_BATCH} cannot be shared among more processes than that")
        with (
            open(os.devnull, "w") as nowhere,
            contextlib.redirect_stdout(nowhere if distributed.get_rank() else sys.stdout),
        ):
            return _run(_Training(corpus, device), text, steps, folder)
    finally:
        distributed.destroy_process_group()


def _run(training: _Training, text: Path | None, steps: int | None, folder: Path) -> int:
    corpus, checkpoint = training.corpus, folder / "checkpoint.pt"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot use {folder} as the output folder: {error.strerror}") from None
    if checkpoint.exists():
        training.load(checkpoint)
    training.steps, done = steps or training.steps, len(training.losses)

    size = sum(parameter.numel() for parameter in training.model.parameters())
    print(
        f"Text: {text or 'the help topics of Python'}, {corpus.train.numel():,} characters to "
        f"train on and {corpus.held_out.numel():,} held out\nModel: {size:,} parameters",
        flush=True,
    )
    if done >= training.steps:
        print(f"Resuming at step {done}: already finished. A larger --steps trains further.")
    else:
        if done:
            print(f"Resuming at step {done} of {training.steps}", flush=True)
        if not _train(training, checkpoint):
            print(f"Saved step {len(training.losses)} in {checkpoint}. The same command resumes.")
            # A rank that fails ends the others, so only the one that has saved may.
            return 0 if training.rank else INTERRUPTED
    if training.rank != 0:
        return 0

    held_out, bigram = training.model.held_out_loss(corpus.held_out), corpus.bigram_loss()
    sample = training.model.sample(corpus.held_out[:CONTEXT].tolist(), _SAMPLE_CHARACTERS)
    print(f"\nSample:\n{''.join(corpus.alphabet[i] for i in sample)}\n")
    print(f"Held-out loss: {held_out:.4f} nats per character (bigram model: {bigram:.4f})")
    print(f"Checkpoint: {checkpoint}")
    print(f"Plot: {_plot(training.losses, held_out, bigram, folder / 'loss.png')}")
    return 0
