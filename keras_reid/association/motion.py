"""What time and place say about which tracks can be one person."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from keras_reid.video.tracks import Box

STRIDE = 5  # frames over which speed is measured, since boxes jitter from one frame to the next
HIDDEN_HEIGHTS = 5.0  # someone lost for longer than it takes to walk this many of their heights could be anywhere
SLACK_HEIGHTS = 0.5
TRACKS_AT_ONCE = 256


def simultaneous(cameras: Sequence[int], tracks: Sequence[Sequence[Box]]) -> np.ndarray:
    """Return [n, n]: whether one camera saw two tracks in the same frame."""
    moments: dict[tuple[int, int], int] = {}
    cells = [
        (row, moments.setdefault((cameras[row], box.frame), len(moments)))
        for row, boxes in enumerate(tracks)
        for box in boxes
    ]
    present = sparse.csr_array((np.ones(len(cells)), tuple(np.array(cells).T)))
    together = (present @ present.T).astype(bool).toarray()
    np.fill_diagonal(together, False)
    return together


def continuing(cameras: Sequence[int], tracks: Sequence[Sequence[Box]]) -> np.ndarray:
    """Return [n, n]: whether one track starts within a short walk of where and when another ended.

    Lengths are in body heights and speeds are the tracks' own, so no frame rate or scale is needed.
    """
    paths = [
        np.array(sorted((box.frame, box.left + box.width / 2, box.top + box.height / 2, box.height) for box in boxes))
        for boxes in tracks
    ]
    speeds = np.concatenate([np.divide(*_moves(path[:-STRIDE], path[STRIDE:])) for path in paths])
    usual, brisk = np.quantile(speeds, [0.5, 0.9]) if len(speeds) else (0, 0)
    near = np.zeros((len(tracks), len(tracks)), bool)
    if not usual:
        return near
    ends, starts = (np.array([path[at] for path in paths], np.float32) for at in (-1, 0))
    for first in range(0, len(tracks), TRACKS_AT_ONCE):
        rows = slice(first, first + TRACKS_AT_ONCE)
        walked, gap = _moves(ends[rows, None], starts[None])
        near[rows] = (gap > 0) & (gap * usual <= HIDDEN_HEIGHTS) & (walked <= SLACK_HEIGHTS + gap * brisk)
    return (near | near.T) & np.equal.outer(cameras, cameras)


def returning(cameras: Sequence[int], tracks: Sequence[Sequence[Box]], sizes: Sequence[tuple[int, ...]]) -> np.ndarray:
    """Return [n, n]: whether, between two tracks of one camera, the first left the picture or the second entered it.

    `sizes` are the cameras' heights and widths.
    """
    crossed = []
    for camera, boxes in zip(cameras, tracks, strict=True):
        height, width = sizes[camera]
        left, top, wide, tall = np.array([box[2:6] for box in sorted(boxes)]).T
        margins = np.stack([left, top, width - left - wide, height - top - tall], axis=1) / wide[:, None]
        # Walking along an edge is not crossing it.
        crossed.append(((margins[[0, -1]] < 1) & (margins.max(axis=0) > margins[[0, -1]] + 1)).any(axis=1))
    entered, gone = np.transpose(crossed)
    starts = np.array([min(boxes).frame for boxes in tracks])
    returns = np.less.outer(starts, starts) & np.logical_or.outer(gone, entered)
    return (returns | returns.T) & np.equal.outer(cameras, cameras)


def _moves(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the heights walked and the frames passed between rows of frame, x, y and height."""
    return 2 * np.hypot(b[..., 1] - a[..., 1], b[..., 2] - a[..., 2]) / (a[..., 3] + b[..., 3]), b[..., 0] - a[..., 0]
