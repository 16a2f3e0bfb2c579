"""Slow, plain versions of the numerics, written from the papers and sharing no code with the package."""

from itertools import combinations

import numpy as np
from matplotlib.colors import rgb_to_hsv
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter


def pair_covariances(x, people, cameras):
    sums = {True: [], False: []}
    for i, j in combinations(range(len(x)), 2):
        if cameras[i] != cameras[j]:
            sums[bool(people[i] == people[j])].append(x[i] - x[j])
    return [np.array(sums[same]).T @ np.array(sums[same]) / len(sums[same]) for same in (True, False)]


def xqda_matrix(within, between):
    """Return M of the distance (a − b)ᵀ M (a − b), as Liao et al. write it."""
    ratios, directions = np.linalg.eig(np.linalg.solve(within, between))
    w = directions[:, ratios.real > 1.001].real
    return w @ (np.linalg.inv(w.T @ within @ w) - np.linalg.inv(w.T @ between @ w)) @ w.T


def quadratic_distances(x, matrix):
    differences = x[:, None] - x
    return np.einsum("ijk,kl,ijl->ij", differences, matrix, differences, optimize=True)


def convolve(x, kernel, bias, padding):
    """Convolve [c, h, w] with an OIHW kernel."""
    windows = sliding_window_view(np.pad(x, [(0, 0), (padding,) * 2, (padding,) * 2]), (3, 3), (1, 2))
    return np.einsum("chwij,ocij->ohw", windows, kernel, optimize=True) + bias[:, None, None]


def max_pool(x, stride=2):
    return sliding_window_view(x, (2, 2), (1, 2))[:, ::stride, ::stride].max((3, 4))


def vgg16(image, weights, geometry):
    """Return pool4 and pool5 as [rows, columns × channels]."""
    x = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    paper = geometry == "paper"
    for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        kernel, bias = weights[f"features.{index}.weight"], weights[f"features.{index}.bias"]
        x = np.maximum(convolve(x, kernel, bias, 0 if paper and index == 0 else 1), 0)
        if index in (7, 14, 21) or (index == 2 and not paper):
            x = max_pool(x)
        if index == 21:
            pool4 = x
    return [max_pool(y, 2 if paper else 1).transpose(1, 2, 0).reshape(7, -1) for y in (pool4, x)]


def lomo(image):
    image = image.astype(float)
    intensity = image.mean(2) + 1
    reflectance = sum(np.log(intensity / gaussian_filter(intensity, sigma, mode="nearest")) for sigma in (5, 20))
    evened = np.clip(0.5 + (reflectance - reflectance.mean()) / (6 * reflectance.std()), 0, 1)
    rgb = np.minimum((image + 1) * (evened / intensity)[..., None], 1)
    hsv = rgb_to_hsv(rgb)
    levels = np.minimum(np.floor(hsv * 8 + 2e-4), 7)
    grey = np.floor((image @ [299, 587, 114] + 500) / 1000)
    found = [[], [], []]
    for _ in range(3):
        found[0] += _row_maxima(levels @ [1, 8, 64], 512)
        for own, radius in zip(found[1:], (3, 5), strict=True):
            own += _row_maxima(_siltp(grey, radius), 81)
        levels, grey = np.floor(_halve(levels)), _halve(grey)
    parts = [np.log1p(np.concatenate(own)) for own in found]
    return np.concatenate([part / np.linalg.norm(part) for part in parts])


def _halve(x):
    x = x[: len(x) // 2 * 2, : x.shape[1] // 2 * 2]
    return (x[::2, ::2] + x[1::2, ::2] + x[::2, 1::2] + x[1::2, 1::2]) / 4


def _siltp(grey, r):
    padded, (height, width), code = np.pad(grey, r, mode="edge"), grey.shape, 0
    for top, left in ((0, r), (2 * r, r), (r, 0), (r, 2 * r)):
        other = padded[top : top + height, left : left + width]
        code = 3 * code + (10 * other < 7 * grey) + 2 * (10 * other > 13 * grey)
    return code


def _row_maxima(codes, bins):
    windows = sliding_window_view(codes.astype(int), (10, 10))[::5, ::5]
    rows, columns = windows.shape[:2]
    slots = windows + bins * np.arange(rows * columns).reshape(rows, columns, 1, 1)
    return list(np.bincount(slots.ravel(), minlength=rows * columns * bins).reshape(rows, columns, bins).max(1))


def rerank(queries, gallery, k1=20, k2=6, original=0.3):
    points = np.concatenate([queries, gallery])
    d = ((points[:, None] - points) ** 2).sum(2)
    d /= d.max(1, keepdims=True)
    order = d.argsort(1)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    codes = np.zeros_like(d)
    for i in range(len(d)):
        members = base = reciprocal(i, k1)
        for j in base:
            close = reciprocal(j, round(k1 / 2))
            if len(close & base) > 2 / 3 * len(close):
                members = members | close
        codes[i, list(members)] = np.exp(-d[i, list(members)]) / np.exp(-d[i, list(members)]).sum()
    codes = codes[order[:, :k2]].mean(1)
    a, b = codes[: len(queries), None], codes[len(queries) :]
    jaccard = 1 - np.minimum(a, b).sum(2) / np.maximum(a, b).sum(2)
    return (1 - original) * jaccard + original * d[: len(queries), len(queries) :]


def camera_shifts(x, people, cameras):
    """Return the mean of δδᵀ over people and pairs of cameras, with each δ replaced by its pair's mean."""
    total, count = 0, 0
    for a, b in combinations(np.unique(cameras), 2):
        both = set(people[cameras == a]) & set(people[cameras == b])
        gaps = [x[(people == p) & (cameras == a)].mean(0) - x[(people == p) & (cameras == b)].mean(0) for p in both]
        count += len(gaps)
        if len(gaps) > 1:
            total = total + len(gaps) * np.outer(np.mean(gaps, 0), np.mean(gaps, 0))
    return total / count
