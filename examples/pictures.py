"""What the examples that draw share: the command line, and sheets of digits."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray


def picture_path(description: str | None, default: str) -> Path:
    """Where the picture goes. A path that will not do is refused now, not after the training."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--picture", type=Path, default=default, help="where to draw the result (default: %(default)s)")
    path: Path = parser.parse_args().picture.expanduser()
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        parser.error(f"{path} needs the suffix of a picture, such as .png or .svg")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        parser.error(f"cannot write {path}: {error.strerror}")
    return path


def draw_digits(
    figure: Figure | SubFigure, images: NDArray[np.float32], columns: int, captions: Sequence[str] = ()
) -> None:
    """Fills a figure with digits of 8 by 8 pixels."""
    cells = figure.subplots(len(images) // columns, columns, squeeze=False).ravel()
    for cell, image in zip(cells, images):
        cell.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
        cell.set_axis_off()
    for cell, caption in zip(cells, captions):
        cell.set_title(caption, fontsize="small")
