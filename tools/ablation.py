"""What each part of a run's descriptor and metric is worth: refit without it, and print the test rank-1.

python tools/ablation.py RUN, where RUN was trained with the default recipe.
"""

import sys

from keras_reid import runtime

runtime.start()

from keras_reid.data.checks import check_dataset  # noqa: E402
from keras_reid.datasets import labelled_dataset  # noqa: E402
from keras_reid.evaluation.testing import Test  # noqa: E402
from keras_reid.training.fitting import Fitter  # noqa: E402
from keras_reid.training.job import Job  # noqa: E402
from keras_reid.training.run import Run  # noqa: E402
from keras_reid.training.stages import last_checkpoint  # noqa: E402

METRICS = ({"whiten": 0}, {"normalise": False}, {"size": 0}, {"method": "euclidean"})


def main(folder: str) -> None:
    run = Run(folder)
    settings, dataset = run.settings.replace(cache_mb=4096), labelled_dataset(run.settings.source())
    job = Job(settings, dataset, check_dataset(dataset).leaked, last_checkpoint(run.checkpoints))
    samples, test = job.samples(), Test(dataset)

    def rank1(dropped: str = "", **changes: object) -> float:
        kept = samples.of_taps(samples.pooled.keys() - {dropped})
        fitter = Fitter(kept, settings.descriptor, settings.metric.replace(**changes))
        return test.of_refit(fitter, job.trainer.cache).accuracy()["rank1"]

    print(f"as trained: {rank1():.1f}", flush=True)
    for tap in samples.pooled:
        print(f"without {tap}: {rank1(tap):.1f}", flush=True)
    for changes in METRICS:
        print(f"with {changes}: {rank1(**changes):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
