"""A task's results as a table in Markdown, and all tasks' as a plot."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from loadtests.quality.figures import auroc, bins, calibration_error, cuts, widest_cut
from loadtests.quality.methods import Result


def table(results: Sequence[Result], accuracy: float) -> str:
    rows = [_figures(result, accuracy) for result in results]
    head = list(max(rows, key=len))
    lines = [head, ["---"] * len(head), *([row.get(name, "") for name in head] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figures(result: Result, accuracy: float) -> dict[str, str]:
    answers, figures = result.answers, {"Method": result.method}
    if not answers:
        return figures
    every, cut, area = cuts(answers), widest_cut(answers, accuracy), auroc(answers)
    figures["Right"] = f"{every[-1].right / len(answers):.0%}"
    if result.verbatim is not None:
        scores = [(2 * c.right / (c.accepted + result.wanted), c.threshold) for c in every]
        figures["In the text"], figures["F1"] = f"{result.verbatim:.0%}", f"{scores[-1][0]:.2f}"
        figures["Best F1 by a threshold"] = "{:.2f} from {:.2g}".format(*max(scores))
    accepted = f"{cut.accepted / len(answers):.0%} from {cut.threshold:.3g}" if cut else "0%"
    return figures | {
        "AUROC": "" if area is None else f"{area:.2f}",
        "Calibration error": f"{calibration_error(answers):.2f}",
        f"Accepted at {accuracy:.0%} right": accepted,
        "Seconds a row": f"{result.seconds:.3g}",
    }


def plot(tasks: Mapping[str, Sequence[Result]]) -> Figure:
    figure = Figure(figsize=(10, 3.6 * len(tasks)), layout="constrained")
    grid = figure.subplots(len(tasks), 2, squeeze=False)
    for (name, results), (calibration, acceptance) in zip(tasks.items(), grid, strict=True):
        for result in results:
            _plot_result(result, calibration, acceptance)
        calibration.plot([0, 1], [0, 1], color="0.8", zorder=0)
        calibration.set_title(f"{name}: calibration", parse_math=False)
        calibration.set(xlabel="confidence", ylabel="share that is right")
        acceptance.set_title(f"{name}: what a threshold accepts", parse_math=False)
        acceptance.set(xlabel="share accepted", ylabel="share that is right", ylim=(0, 1.03))
        acceptance.legend(fontsize="small")
    return figure


def _plot_result(result: Result, calibration: Axes, acceptance: Axes) -> None:
    tenths, every, count = bins(result.answers), cuts(result.answers), len(result.answers)
    said, found = [each[0] for each in tenths], [each[1] for each in tenths]
    calibration.scatter(said, found, s=[10 + 400 * each[2] / count for each in tenths], alpha=0.7)
    shares = [cut.accepted / count for cut in every]
    acceptance.plot(shares, [cut.right / cut.accepted for cut in every], label=result.method)
