"""Run both papers' experiments on any dataset, and print their tables.

python tools/reproduce.py DATA OUT [--recipe paper] [--splits 0 1 ...] [--only NAME ...] [--set KEY=VALUE ...]

Finished work in OUT is not repeated. Figures are rank-1, as mean ± deviation over the splits.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import keras_reid
from keras_reid.data.checks import check_dataset, without
from keras_reid.data.records import people_of
from keras_reid.datasets import labelled_dataset
from keras_reid.evaluation import plots
from keras_reid.evaluation.decisions import Pairs
from keras_reid.evaluation.table import tap_table
from keras_reid.evaluation.testing import Test
from keras_reid.files import read_tensors, write_json
from keras_reid.models.stored import NETWORK, StoredModel, prefixed
from keras_reid.ranking.distances import distances
from keras_reid.settings.parse import merge, read_words
from keras_reid.settings.schema import Source, Train
from keras_reid.training.fitting import Fitter
from keras_reid.training.job import Job
from keras_reid.training.people import People
from keras_reid.training.run import Run, layered
from keras_reid.training.schedule import STEP_COSTS
from keras_reid.training.stages import checkpoint_of

Row = dict[str, Any]


class Experiments:
    def __init__(self, arguments: argparse.Namespace, split: int) -> None:
        self.arguments, self.split, self.out = arguments, split, arguments.out / f"split-{split}"
        self.dataset = labelled_dataset(Source(data=arguments.data, split=split))
        self.leaked = check_dataset(self.dataset).leaked

    def _run(self, name: str, **values: Any) -> tuple[StoredModel, People]:
        values = merge(read_words(self.arguments.set), values, {"recipe": self.arguments.recipe, "split": self.split})
        model = keras_reid.train(self.arguments.data, out=self.out / name, **values)
        return model.to_stored(), People.of(without(self.dataset.train, self.leaked), Run(self.out / name).settings)

    def _table(self, model: StoredModel, people: People, *rows: str) -> Row:
        return {name: row["rank1"] for name, row in tap_table(model, self.dataset, people, rows).items()}

    def hybrid(self) -> Row:
        """Table 1: end-to-end against hybrid at each tap, and the exponential kernel."""
        model, people = self._run("rtl")
        table = tap_table(model, self.dataset, people)
        extra = {
            "H4 pooled": table["H4"]["pooled_rank1"],
            "H4 pooled, kernel over the query set": table["H4"]["kernel_rank1"],
        }
        return {name: row["rank1"] for name, row in table.items()} | extra

    def stages(self) -> Row:
        """Table 2: B7 and H4 after each stage that was kept."""
        (model, people), row = self._run("rtl"), {}
        run = Run(self.out / "rtl")
        start = Job(run.settings, self.dataset, self.leaked).start
        for record in (record for record in model.card.stages if record["kept"]):
            weights = start | read_tensors(checkpoint_of(run.checkpoints, record["stage"]))
            table = self._table(StoredModel(model.card, prefixed(weights, NETWORK)), people, "B7", "H4")
            row |= {f"{name}, stage {record['stage']}": value for name, value in table.items()}
        return row

    def people(self) -> Row:
        """Table 3: B7 and H4 by the number of training people."""
        total, row = len(people_of(self.dataset.train)), {}
        for count in self.arguments.people or (total // 4, total // 2):
            model, people = self._run(f"people-{count}", stage="1..3", **{"training.max_people": count})
            row |= {f"{name}, {count} people": value for name, value in self._table(model, people, "B7", "H4").items()}
        return row

    def finetune(self) -> Row:
        """Direct fine-tuning at equal compute: its steps also find the backbone's gradients, so it gets fewer."""
        rtl = self._run("rtl")[0]
        steps = Run(self.out / "rtl").settings.training.steps
        steps[1:3] = (max(round(count * STEP_COSTS[2] / STEP_COSTS[3]), 1) for count in steps[1:3])
        model, people = self._run("finetune", stage="1..3", **{"training.method": "finetune", "training.steps": steps})
        seconds = {
            f"seconds in stages 2 and 3, {name}": sum(record["seconds"] for record in own.card.stages[1:3])
            for name, own in (("RTL", rtl), ("fine-tuning", model))
        }
        return self._table(model, people, "B7", "H4") | seconds

    def letter(self) -> Row:
        """LOMO under each metric, with the letter's CMC curves and distribution plot."""
        job = Job(layered({"recipe": "lomo"}, Train), self.dataset, self.leaked)
        settings, test, curves = job.settings, Test(self.dataset), {}
        samples = job.samples()
        for method in self.arguments.metrics:
            fitter = Fitter(samples, settings.descriptor, settings.metric.replace(method=method))
            tested = test.of_refit(fitter, job.trainer.cache)
            embeddings, curves[method] = tested.embeddings, tested.accuracy()["cmc"]
            pairs = Pairs(distances(embeddings[test.query], embeddings[test.gallery]), *test.sides)
            self.out.mkdir(parents=True, exist_ok=True)
            plots.histograms(pairs, [], f"LOMO, {method}").savefig(self.out / f"distances-{method}.png")
        plots.cmc(curves, f"LOMO on {self.dataset.name}").savefig(self.out / "cmc.png")
        return {method: curve[0] for method, curve in curves.items()}


def main() -> None:
    names = ["hybrid", "stages", "people", "finetune", "letter"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--recipe", default="vgg16", choices=["vgg16", "paper"])
    parser.add_argument("--splits", nargs="+", type=int, default=list(range(10)))
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--people", nargs="+", type=int)
    parser.add_argument("--metrics", nargs="+", default=["euclidean", "kissme", "tca", "xqda", "idbtca"])
    parser.add_argument("--set", nargs="+", default=[])
    arguments = parser.parse_args()
    for name in arguments.only:
        rows = []
        for split in arguments.splits:
            if not (path := arguments.out / f"split-{split}/{name}.json").exists():
                write_json(path, getattr(Experiments(arguments, split), name)())
            rows.append(json.loads(path.read_text()))
        print(f"{getattr(Experiments, name).__doc__} Splits: {len(rows)}.")
        for key in dict.fromkeys(key for row in rows for key in row):
            values = [row[key] for row in rows if key in row]
            print(f"  {key}: {np.mean(values):.1f} ± {np.std(values, ddof=len(values) > 1):.1f}", flush=True)


if __name__ == "__main__":
    main()
