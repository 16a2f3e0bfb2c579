"""Training and testing on several splits."""

import json
from os import PathLike
from typing import Any

import numpy as np

from keras_reid.api.train import train
from keras_reid.errors import InputError
from keras_reid.evaluation.assessment import METRICS_FILE
from keras_reid.files import FORMAT_VERSION, write_json
from keras_reid.settings.commands import Repeat
from keras_reid.settings.parse import check, merge
from keras_reid.training.run import Run

FIGURES = ("rank1", "rank5", "rank10", "rank20", "mAP", "mINP")


def repeat(data: str | PathLike[str] | None = None, **values: Any) -> dict[str, Any]:
    """Train into `out/split-K` for each of `splits`, and return each figure's mean and sample deviation."""
    values |= {} if data is None else {"data": data}
    splits = check(Repeat, values).splits
    values.pop("splits", None)
    folder, results = Run.named_by(values).folder, []
    for split in splits:
        train(**merge(values, {"split": split, "out": folder / f"split-{split}"}))
        results.append(json.loads((folder / f"split-{split}" / METRICS_FILE).read_text(encoding="utf-8")))
        if results[-1]["rank1"] is None:
            raise InputError(f"Split {split} has no test people, so there is nothing to average.")
        if results[-1]["test_images"] in [result["test_images"] for result in results[:-1]]:
            raise InputError(f"Split {split} repeats an earlier one. A manifest's split column fixes the test people.")
    figures = {name: [result[name] for result in results] for name in FIGURES}
    summary = {
        "format_version": FORMAT_VERSION,
        "protocol": results[0]["protocol"],
        "splits": splits,
        "each": figures | {"metric": [result["metric"] for result in results]},
        "mean": {name: float(np.mean(each)) for name, each in figures.items()},
        "deviation": {name: float(np.std(each, ddof=len(each) > 1)) for name, each in figures.items()},
    }
    write_json(folder / "summary.json", summary)
    return summary
