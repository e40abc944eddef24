"""Averages the weights of a net and its fine-tuned copies (Wortsman et al., 2022).

A short run forgets some of what a long one learned, and their mean is often better than either.
"""

from pathlib import Path

import click
import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array


@click.command(help=__doc__)
@click.argument("nets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
def main(nets: tuple[Path, ...], out: Path) -> None:
    models = [onnx.load(path) for path in nets]
    weights = [{each.name: to_array(each) for each in model.graph.initializer} for model in models]
    for each in models[0].graph.initializer:
        each.CopyFrom(from_array(np.mean([net[each.name] for net in weights], axis=0), each.name))
    onnx.save(models[0], out)


if __name__ == "__main__":
    main()
