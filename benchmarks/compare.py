"""Time jrl beside its peers: `python -m benchmarks.compare [WORKLOAD ...]`."""

from statistics import median

from matplotlib import pyplot

from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.machine import hardware, peak_flops
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, updates

NAMES = {
    "release": "jrl 0.2",
    "sbx": "SBX",
    "sb3": "Stable-Baselines3",
    "benchmarl": "BenchMARL",
    "flax_conv": "nn.Conv under vmap",
}


def compare(name, rounds):
    """Run the contenders in turn, `rounds` times after a first run that also compiles."""
    base = WORKLOADS[name]
    contenders = dict.fromkeys(("jrl", "release"), base["contenders"]["jrl"]) | base["contenders"]
    work = {each: base | changes for each, changes in contenders.items()}
    workers = {each: Worker(each, name, work[each]) for each in work}
    first = {each: worker.run() for each, worker in workers.items()}
    seconds, peaks = {each: [] for each in workers}, []
    for _ in range(rounds):
        peaks.append(peak_flops())
        for each, worker in workers.items():
            seconds[each].append(worker.run())
    micros = {each: [1e6 * x / updates(work[each]) for x in seconds[each]] for each in workers}
    contenders = {
        each: {
            "us_per_update": micros[each],
            "times_jrl": median(a / b for a, b in zip(micros[each], micros["jrl"], strict=True)),
            "share_of_peak": 1e6 * base["flop_per_update"] / median(micros[each]) / median(peaks),
            "compile_seconds": max(0, first[each] - median(seconds[each])),
            "peak_memory_mb": workers[each].close(),
        }
        for each in workers
    }
    return {"hardware": hardware(), "peak_gflops": median(peaks) / 1e9, "contenders": contenders}


def publish(reports):
    rows = [
        [
            name,
            NAMES.get(each, each),
            "{:,.0f} ({:,.0f} to {:,.0f})".format(
                *(f(x["us_per_update"]) for f in (median, min, max))
            ),
            f"{x['times_jrl']:.2f}",
            f"{x['share_of_peak']:.0%} of {measured['peak_gflops']:.0f}",
            f"{x['compile_seconds']:.1f}",
            f"{x['peak_memory_mb']:,.0f}",
        ]
        for name, measured in reports.items()
        for each, x in measured["contenders"].items()
    ]
    header = "Workload", "Library", "µs per update", "Time over jrl's", "Share of peak GFLOP/s"
    report.write_table("performance.md", "compare", [*header, "Compiling, s", "Memory, MB"], rows)
    figure, axes = pyplot.subplots(
        len(reports), figsize=(7, 1.4 * len(reports)), layout="constrained", squeeze=False
    )
    for ax, (name, measured) in zip(axes[:, 0], reports.items(), strict=True):
        contenders = measured["contenders"]
        rates = [1e6 / median(x["us_per_update"]) for x in contenders.values()]
        colours = ["C0" if each == "jrl" else "0.65" for each in contenders]
        bars = ax.barh([NAMES.get(each, each) for each in contenders], rates, color=colours)
        ax.bar_label(bars, fmt="{:,.0f}", padding=3)
        ax.set_title(f"{WORKLOADS[name]['title']}: updates per second", loc="left", fontsize=11)
        ax.set(xticks=[], xlim=(0, 1.15 * max(rates)))
        ax.invert_yaxis()
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    report.save_figure(figure, "speed")


def main():
    args = choose(__doc__, WORKLOADS, rounds=5)
    publish(report.record("compare", {name: compare(name, args.rounds) for name in args.names}))


if __name__ == "__main__":
    main()
