"""The demo network: people drawn by code, seen by cameras that differ in light and background."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 64, 128
SKIN = np.array([[240, 200, 170], [200, 150, 110], [140, 95, 65], [90, 60, 45]])
# Few colours, so that many people dress alike.
CLOTH = np.array(
    [[35, 35, 40], [60, 70, 120], [150, 45, 45], [205, 205, 200], [70, 110, 75], [120, 120, 125], [180, 150, 80]]
)


def draw_person(person: int, camera: int, frame: int) -> Image.Image:
    """Draw one frame. The same three numbers always give the same picture."""
    look, light, pose = (np.random.default_rng(seed) for seed in ([1, person], [2, camera], [3, person, camera, frame]))
    shirt, trousers, detail, hair = (
        tuple(np.clip(CLOTH[look.integers(len(CLOTH))] + look.integers(-15, 16, 3), 0, 255)) for _ in range(4)
    )
    skin, half, style = tuple(SKIN[look.integers(len(SKIN))]), int(look.integers(10, 16)), look.integers(4)
    image = Image.new("RGB", (WIDTH, HEIGHT), tuple(light.integers(80, 170, 3)))
    pen = ImageDraw.Draw(image)
    for left, top in pose.integers(-10, [WIDTH, HEIGHT], (5, 2)):
        pen.rectangle([left, top, left + 22, top + 30], tuple(pose.integers(60, 190, 3)))
    x, y, stride = (int(pose.integers(*span)) for span in ((WIDTH // 2 - 6, WIDTH // 2 + 7), (-4, 5), (1, 10)))
    for side in (-1, 1):
        pen.line([x + side * 5, y + 66, x + side * (4 + stride), y + 120], trousers, 11)
        pen.line([x + side * half, y + 28, x + side * (half + stride // 2 + 2), y + 64], shirt, 6)
    pen.rounded_rectangle([x - half, y + 24, x + half, y + 70], 5, shirt)
    if style == 1:
        for row in range(30, 66, 9):
            pen.line([x - half, y + row, x + half, y + row], detail, 3)
    elif style == 2:
        pen.rectangle([x - 3, y + 25, x + 3, y + 69], detail)
    elif style == 3:
        bag = x + pose.choice([-1, 1]) * half
        pen.rounded_rectangle([bag - 6, y + 52, bag + 6, y + 72], 3, detail)
    pen.ellipse([x - 7, y + 6, x + 7, y + 24], skin)
    pen.pieslice([x - 8, y + 5, x + 8, y + 21], 180, 360, hair)
    lit = np.asarray(image) * light.uniform(0.75, 1.15, 3) * pose.uniform(0.85, 1.15)
    return Image.fromarray(np.clip(lit + pose.normal(0, 5, lit.shape), 0, 255).astype(np.uint8))


def write_network(folder: Path, people: int = 100, cameras: int = 3, frames: int = 2) -> Path:
    """Write a synthetic network as person/camera/image."""
    for person, camera, frame in np.ndindex(people, cameras, frames):
        path = folder / f"{person:03}" / f"cam{camera + 1}" / f"{frame}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_person(person, camera, frame).save(path, compress_level=1)
    return folder
