"""The cases beside their peers and their rooflines, as a table and as a chart."""

import statistics

import machine
from runners import Runner, agree

LABELS = {
    "sampan": "Sampan",
    "sampan:compiled": "Sampan, compiled",
    "torch": "PyTorch",
    "torch:compiled": "PyTorch, compiled",
    "onnxruntime": "ONNX Runtime",
}
COLOURS = ["#0b6fa4", "#063f5e", "#e8a33d", "#b5651d", "#8a8f98"]


def runners_for(case, peers, options):
    runners = [Runner("sampan:compiled" if options.compile else "sampan")]
    if case.endswith("_bits") or "torch" not in peers:
        return runners
    runners.append(peers["torch"])
    # PyTorch cannot compile a second derivative.
    if (options.compile and case != "train_higher_order") or case.startswith("fused_"):
        runners.append(Runner("torch:compiled", peers["torch"].python))
    if case.startswith("infer_") and "onnxruntime" in peers:
        runners.append(peers["onnxruntime"])
    return runners


def race(case, runners, options):
    """Each runner's fastest round. They take turns, so a busy spell slows them alike."""
    rounds = [
        [runner.ask("measure.py", case, options.seconds) for runner in runners]
        for _ in range(options.rounds)
    ]
    best = [min(runs, key=lambda run: run["seconds"]) for runs in zip(*rounds, strict=True)]
    return {runner.name: run for runner, run in zip(runners, best, strict=True)}


def draw(shares, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1 + 0.14 * sum(len(row) + 1 for row in shares.values())))
    axes, place, middles = figure.subplots(), 0, []
    for row in shares.values():
        middles.append(place + (len(row) - 1) / 2)
        for name, share in row.items():
            colour = COLOURS[list(LABELS).index(name)]
            bar = axes.barh(place, 100 * share, 0.92, color=colour, label=LABELS[name])
            axes.bar_label(bar, fmt="%.0f", padding=2, fontsize=7)
            place += 1
        place += 1
    axes.axvline(100, color="#444", linewidth=0.8, linestyle=":")
    axes.set_yticks(middles, list(shares))
    axes.set(xlabel="Speed, in per cent of the machine's roofline", ylim=(place - 1, -1))
    axes.spines[["top", "right"]].set_visible(False)
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    axes.legend(unique.values(), unique, frameon=False, ncols=4, loc=(0, 1.01), fontsize=8)
    figure.savefig(path, bbox_inches="tight")


def report(cases, peers, options):
    limits = machine.measure()
    print(
        f"{limits}\n\nMilliseconds, share of the roofline, peak MB, and speed-up over the best peer"
    )
    ratios, disagreements, shares = [], [], {}
    for case in cases:
        runs = race(case, runners_for(case, peers, options), options)
        ours, *others = runs.values()
        if least := limits.least_seconds(*ours["work"]):
            shares[case] = {name: least / run["seconds"] for name, run in runs.items()}
        cells = [
            f"{name} {run['seconds'] * 1e3:8.3f} "
            f"{f'{shares[case][name]:.0%}' if least else '-':>4} {run['peak'] / 1e6:4.0f}"
            for name, run in runs.items()
        ]
        if others:
            ratios.append(min(run["seconds"] for run in others) / ours["seconds"])
            cells.insert(1, f"{ratios[-1]:5.2f}x")
        if not all(agree(ours["results"], run["results"]) for run in others):
            disagreements.append(case)
        print(f"{case:24}{' | '.join(cells)}", flush=True)

    if disagreements:
        raise SystemExit(f"The results differ on {', '.join(disagreements)}.")
    if ratios:
        print(f"Results agree. Geometric mean speed-up: {statistics.geometric_mean(ratios):.2f}")
    if options.chart:
        draw(shares, options.chart)
