"""What each part of a run's descriptor and metric is worth: refit without it, and print the test rank-1.

python tools/ablation.py RUN, where RUN was trained with the default recipe.
"""

import sys
from dataclasses import replace
from functools import cache

import numpy as np

from keras_reid import runtime

runtime.start()

from keras_reid.data.checks import check_dataset  # noqa: E402
from keras_reid.datasets import labelled_dataset  # noqa: E402
from keras_reid.evaluation.testing import Test, from_descriptors  # noqa: E402
from keras_reid.layers.embedding import Embedder  # noqa: E402
from keras_reid.training.fitting import Fitter  # noqa: E402
from keras_reid.training.job import Job  # noqa: E402
from keras_reid.training.run import Run  # noqa: E402
from keras_reid.training.stages import last_checkpoint  # noqa: E402

METRICS = ({"whiten": 0}, {"normalise": False}, {"size": 0}, {"method": "euclidean"})


def main(folder: str) -> None:
    run = Run(folder)
    settings, dataset = run.settings, labelled_dataset(run.settings.source())
    trainer = Job.prepare(settings, dataset, check_dataset(dataset).leaked).trainer(last_checkpoint(run.checkpoints))
    describer, test = trainer.describer, Test(dataset)
    samples = describer.samples(settings.metric.samples)
    describe = cache(lambda items: describer.network(items, describer.taps) | describer.lomo(items))

    def rank1(dropped: str = "", **changes: object) -> float:
        def kept(pooled: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {tap: x for tap, x in pooled.items() if tap != dropped}

        metric = settings.metric.replace(**changes)
        fitter = Fitter(replace(samples, pooled=kept(samples.pooled)), "whole", metric)
        embedder = Embedder(*fitter.fit(fitter.choose(), np.ones_like(samples.held_out)), "whole", metric.normalise)
        _, rankings = test.rankings(
            lambda items, owners: from_descriptors(kept(describe(tuple(items))), owners, embedder, "mean"),
            dataset.multi_shot,
        )
        return next(iter(rankings.values())).accuracy()["rank1"]

    print(f"as trained: {rank1():.1f}", flush=True)
    for tap in samples.pooled:
        print(f"without {tap}: {rank1(tap):.1f}", flush=True)
    for changes in METRICS:
        print(f"with {changes}: {rank1(**changes):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
