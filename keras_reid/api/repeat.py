"""Training and testing on several splits."""

from typing import Any

import numpy as np

from keras_reid.api.train import train_run
from keras_reid.errors import InputError
from keras_reid.files import FORMAT_VERSION, write_json
from keras_reid.settings.commands import Repeat
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check, merge
from keras_reid.settings.schema import StrPath
from keras_reid.training.run import Run

MEASURES = ("rank1", "rank5", "rank10", "rank20", "mAP", "mINP")


@takes(Repeat)
def repeat(data: StrPath | None = None, **values: Any) -> dict[str, Any]:
    """Train and test in `out/split-K` for each of `splits`.

    Returns:
        What `out/summary.json` holds: each measure on `each` split, its `mean` and its sample `deviation`.
    """
    values |= {} if data is None else {"data": data}
    splits = check(Repeat, values).splits
    values.pop("splits", None)
    folder, results = Run.named_by(values).folder, []
    for split in splits:
        results.append(train_run(merge(values, {"split": split, "out": folder / f"split-{split}"})).metrics)
        if results[-1]["rank1"] is None:
            raise InputError(f"Split {split} has no test people, so there is nothing to average.")
        if results[-1]["test_images"] in [result["test_images"] for result in results[:-1]]:
            raise InputError(f"Split {split} repeats an earlier one. A manifest's split column fixes the test people.")
    measured = {name: [result[name] for result in results] for name in MEASURES}
    summary = {
        "format_version": FORMAT_VERSION,
        "protocol": results[0]["protocol"],
        "splits": splits,
        "each": measured | {"metric": [result["metric"] for result in results]},
        "mean": {name: float(np.mean(each)) for name, each in measured.items()},
        "deviation": {name: float(np.std(each, ddof=len(each) > 1)) for name, each in measured.items()},
    }
    write_json(folder / "summary.json", summary)
    return summary
