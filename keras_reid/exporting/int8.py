"""Quantising an OpenVINO graph's backbone, with NNCF."""

import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from keras_reid.errors import import_extra
from keras_reid.runtime import muted

BACKBONE_OPERATIONS = ("Convolution", "GroupConvolution", "Erf")  # the last is in a transformer's GELU


def quantised(graph: Any, frames: np.ndarray) -> Any:
    """Return the graph with its backbone in int8, on ranges measured on `frames`. LOMO and the metric stay float32."""
    with muted(), redirect_stdout(sys.stderr):
        nncf = import_extra("nncf", "openvino")
        nncf.set_log_level(logging.ERROR)
        data = nncf.Dataset([{"pixels": frame[None, None], "lengths": np.ones(1, np.int32)} for frame in frames])
        operations = graph.get_ordered_ops()
        kept = nncf.Scope(names=_outside_the_backbone(operations), validate=False)
        # A transformer's few large activations must first be moved into its weights.
        kind = nncf.ModelType.TRANSFORMER if any(op.get_type_name() == "Softmax" for op in operations) else None
        return nncf.quantize(graph, data, subset_size=len(frames), ignored_scope=kept, model_type=kind)


def _outside_the_backbone(operations: list[Any]) -> list[str]:
    """Return the names of the operations that lie between no two of `BACKBONE_OPERATIONS`. Names are no guide."""

    def reached(ordered: Iterable[Any], neighbours: Callable[[Any], list[Any]]) -> set[str]:
        found: set[str] = set()
        for op in ordered:
            if op.get_type_name() in BACKBONE_OPERATIONS or any(x.get_node().name in found for x in neighbours(op)):
                found.add(op.name)
        return found

    after = reached(operations, lambda op: op.input_values())
    before = reached(reversed(operations), lambda op: [x for out in op.outputs() for x in out.get_target_inputs()])
    return [op.friendly_name for op in operations if op.name not in after or op.name not in before]
