"""Score two tracklets on TensorFlow Serving.

python client.py rest|grpc HOST:PORT MODEL QUERY_IMAGE GALLERY_IMAGE
"""

import base64
import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

PAD_TO = 0  # For a server with batching on, one length that every client uses and no tracklet exceeds.


def tracklet(paths: list[Path]) -> list[bytes]:
    return [path.read_bytes() for path in paths] + [b""] * (PAD_TO - len(paths))


def rest_body(query: list[Path], gallery: list[Path]) -> bytes:
    def row(paths: list[Path]) -> list[dict[str, str]]:
        return [{"b64": base64.b64encode(frame).decode()} for frame in tracklet(paths)]

    return json.dumps(
        {"signature_name": "score", "instances": [{"query": row(query), "gallery": row(gallery)}]}
    ).encode()


def score_by_rest(server: str, model: str, query: list[Path], gallery: list[Path]) -> dict[str, float]:
    with urllib.request.urlopen(f"http://{server}/v1/models/{model}:predict", rest_body(query, gallery)) as reply:
        return json.load(reply)["predictions"][0]


def grpc_request(model: str, query: list[Path], gallery: list[Path]) -> Any:
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2

    request = predict_pb2.PredictRequest(model_spec={"name": model, "signature_name": "score"})
    for name, paths in (("query", query), ("gallery", gallery)):
        request.inputs[name].CopyFrom(tf.make_tensor_proto([tracklet(paths)], tf.string))
    return request


def score_by_grpc(server: str, model: str, query: list[Path], gallery: list[Path]) -> dict[str, float]:
    import grpc
    from tensorflow_serving.apis import prediction_service_pb2_grpc

    with grpc.insecure_channel(server) as channel:
        reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(grpc_request(model, query, gallery))
    return {name: tensor.float_val[0] for name, tensor in reply.outputs.items()}


if __name__ == "__main__":
    protocol, server, model, query, gallery = sys.argv[1:]
    print({"rest": score_by_rest, "grpc": score_by_grpc}[protocol](server, model, [Path(query)], [Path(gallery)]))
