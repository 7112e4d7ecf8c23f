"""A task's results as a table in Markdown."""

from collections.abc import Sequence

from loadtests.quality.methods import Result
from logitgate.batch.thresholds import auroc, calibration_error, cuts, safe_cut


def table(results: Sequence[Result], accuracy: float) -> str:
    rows = [_figures(result, accuracy) for result in results]
    head = list(max(rows, key=len))
    lines = [head, ["---"] * len(head), *([row.get(name, "") for name in head] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figures(result: Result, accuracy: float) -> dict[str, str]:
    answers, figures = result.answers, {"Method": result.method}
    if not answers:
        return figures
    every, cut, area = cuts(answers), safe_cut(answers, accuracy), auroc(answers)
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
