"""Accuracy, calibration and what a threshold can accept, beside stock vLLM, on labelled data."""

from pathlib import Path

from loadtests import servers
from loadtests.quality.data import Classification, DataError, Draw, tasks_in
from loadtests.quality.methods import Asker
from loadtests.quality.showing import table
from logitgate.batch.thresholds import plot

_SAMPLE = Path(__file__).with_name("sample")


def main() -> None:
    parser = servers.parser_for(__doc__)
    parser.add_argument("--data", type=Path, default=_SAMPLE, help="a folder of JSON Lines files")
    parser.add_argument("--items", type=int, default=96, help="most rows to draw from each file")
    parser.add_argument("--labels", type=int, default=255, help="most labels to draw from a file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--users", type=int, default=16)
    parser.add_argument("--instruction", default="Classify the customer's message.")
    parser.add_argument("--accuracy", type=float, default=0.9, help="what a threshold has to reach")
    parser.add_argument("--plot", type=Path, default=Path("reports/quality.png"))
    args, flags = parser.parse_known_args()
    if min(args.items, args.labels - 1, args.users) < 1:
        parser.error("it takes at least one item, one user and two labels")
    try:
        tasks = tasks_in(args.data, Draw(args.items, args.labels, args.seed))
    except (DataError, OSError) as error:
        parser.error(str(error))
    args.plot.parent.mkdir(parents=True, exist_ok=True)
    results = {}
    with servers.both(args.urls, flags) as urls:
        asker = Asker(urls, args.users, args.instruction)
        for task in tasks:
            found = (
                asker.classify(task) if isinstance(task, Classification) else asker.extract(task)
            )
            results[task.name] = list(found)
            print(f"\n{task.name}, {len(task.rows)} rows\n")
            print(table(results[task.name], args.accuracy), flush=True)
    lines = {task: {r.method: r.answers for r in found} for task, found in results.items()}
    plot(lines).savefig(args.plot, dpi=110)
    print(f"\nThe plot is in {args.plot}.")


if __name__ == "__main__":
    main()
