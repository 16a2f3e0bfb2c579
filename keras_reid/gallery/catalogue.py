"""What a search knows about a gallery's entries as a whole. It is kept in memory only."""

from typing import NamedTuple

import numpy as np

from keras_reid.calibration.cameras import Offsets
from keras_reid.calibration.sampling import sample
from keras_reid.calibration.strangers import Strangers
from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.labels import is_a_name
from keras_reid.data.records import group
from keras_reid.gallery.store import ROWS_AT_ONCE, Store


class Scope(NamedTuple):
    """The entries that a search looks at."""

    allowed: np.ndarray | None  # a mask, unless it is all of them
    size: int
    strangers: Strangers


class Catalogue:
    """The entries of one epoch, by position: their ids and cameras, and what strangers look like among them.

    Args:
        store: a gallery that is not empty.
        calibration: the model's own.
        offsets: those of the cameras that the model was adapted to.
    """

    def __init__(self, store: Store, calibration: Calibration, offsets: Offsets) -> None:
        self.epoch, self.calibration, self.offsets = store.epoch, calibration, offsets
        self.ids, self.codes = np.zeros(0, np.int64), np.zeros(0, np.int32)
        self.code_of: dict[str, int] = {}  # by camera
        self._seen, self._learnt_from = (0, 0), (0, b"")
        self._scopes: dict[tuple[str, ...], Scope] = {}
        self.update(store)

    def update(self, store: Store) -> None:
        """Take in the entries that were added or relabelled since the last time."""
        if self._seen == (state := (store.revision, store.last_id)):
            return
        added = store.cameras_after(int(self.ids[-1]) if len(self.ids) else 0)
        coded = ((id, self.code_of.setdefault(camera, len(self.code_of))) for id, camera in added)
        ids, codes = np.fromiter(coded, (np.int64, 2)).T
        self.ids, self.codes = np.concatenate([self.ids, ids]), np.concatenate([self.codes, codes], dtype=np.int32)
        sampled = self.ids[sample(self.codes)]
        if self._learnt_from != (evidence := (store.revision, sampled.tobytes())):
            self.strangers, self._learnt_from = self._learn(store, sampled), evidence
        self.rows = self.strangers.bias.rows(self.code_of)[self.codes]  # each entry's, in the table of biases
        self._seen, self._scopes = state, {}

    def _learn(self, store: Store, ids: np.ndarray) -> Strangers:
        entries = store.entries(ids)
        people, cameras = np.array([entry.person for entry in entries]), np.array([entry.camera for entry in entries])
        named = np.array([is_a_name(entry.person) for entry in entries])
        labels = np.unique(people, return_inverse=True)[1]
        may_differ = np.not_equal.outer(labels, labels) | (people == "")
        simultaneous = _seen_together(store, ids) & may_differ
        apart = simultaneous | (np.outer(named, named) & may_differ)
        return Strangers(store.vectors(ids), cameras, self.calibration, people, apart, self.offsets, simultaneous)

    def scope(self, cameras: tuple[str, ...]) -> Scope:
        """Return the part of the gallery that some cameras saw, or with none the whole."""
        if not cameras:
            return Scope(None, len(self.ids), self.strangers)
        if cameras not in self._scopes:
            allowed = np.isin(list(self.code_of), cameras)[self.codes]
            self._scopes = {cameras: Scope(allowed, int(np.count_nonzero(allowed)), self.strangers.among(cameras))}
        return self._scopes[cameras]

    def units(self, store: Store, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the entries at rising positions as a search compares them, [n, d]."""
        out = np.empty((len(positions), store.metadata("size")), np.float32) if out is None else out
        for start in range(0, len(positions), ROWS_AT_ONCE):
            part = positions[start : start + ROWS_AT_ONCE]
            out[start : start + len(part)] = self.strangers.units(store.vectors(self.ids[part]), self.rows[part])
        return out


def _seen_together(store: Store, ids: np.ndarray) -> np.ndarray:
    """Return [n, n]: whether two entries' tracks were in one recording at the same time."""
    together, spans = np.zeros((len(ids), len(ids)), bool), store.spans(ids)
    for own in group(spans, lambda id: spans[id].recording).values():
        first, last = np.array([(spans[id].first, spans[id].last) for id in own]).T
        starts_in_time, positions = np.less_equal.outer(first, last), ids.searchsorted(own)
        together[np.ix_(positions, positions)] = starts_in_time & starts_in_time.T
    np.fill_diagonal(together, False)
    return together
