"""How often `search` and `link` are wrong on cameras that a preset never saw, and what a few labels then add.

python tools/unlabelled.py DATA_FOLDER CACHE_FOLDER [--model PRESET] [--only search link finetuning] [--sets viper ...]

DATA_FOLDER holds cuhk01, cuhk03, viper, ward and pets09. Embeddings and trained models are kept in CACHE_FOLDER.
The method's constants were chosen on cuhk01's test people and on simulations, so that set's figures flatter it.
IDF1 needs `pip install motmetrics`.
"""

import argparse
from pathlib import Path

import finetuning
from link_figures import link_on
from scenes import Scenes
from search_figures import search_on

SETS = ("viper", "ward", "cuhk03", "pets09", "cuhk01")
FIGURES = {"search": search_on, "link": link_on}
KINDS = [*FIGURES, "finetuning"]
LEGEND = """In percent; ! is a miss. A search cell is: strangers matched, then known people found.
In brackets, the latter is set against the best single threshold in hindsight: first on the model's own distances,
then on those that search returns."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--model", default="resnet50-cuhk01")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    given = parser.parse_args()
    scenes = Scenes(given.data, given.cache / Path(given.model).name, given.model)
    print(LEGEND)
    for name in given.sets:
        for kind in filter(FIGURES.__contains__, given.only):
            FIGURES[kind](scenes, name)
    if "finetuning" in given.only:
        finetuning.table(given.data, given.cache / "finetuning", given.model)
