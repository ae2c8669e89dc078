"""The file format of recordings. It also runs in each framework's own environment.

A recording is a dict. It has "name", "operator", "bins" and "options" (roikit's keywords), and the
arrays "boxes", "maps" (a list) and "grad". A framework adds "output" and, where it has them,
"indices", "map_gradients" (a list) and "box_gradient".
"""

import json
import sys

import numpy as np


def save(path, version, recordings):
    """Arrays of one type are joined, and equal ones stored once, which keeps the file small."""
    pools, places = {}, {}

    def place(array):
        pool = pools.setdefault(array.dtype.name, [])
        key = (array.dtype.name, array.tobytes())
        if key not in places:
            places[key] = sum(map(len, pool))
            pool.append(array.ravel())
        return {"type": array.dtype.name, "start": places[key], "shape": array.shape}

    index = json.dumps({"version": version, "recordings": recordings}, default=place)
    joined = {name: np.concatenate(pool) for name, pool in pools.items()}
    np.savez_compressed(path, index=np.frombuffer(index.encode(), np.uint8), **joined)


def load(path):
    with np.load(path) as archive:
        pools = dict(archive)

    def fetch(item):
        if "start" not in item:
            return item
        flat = pools[item["type"]][item["start"] :][: np.prod(item["shape"])]
        return flat.reshape(item["shape"]).copy()

    index = json.loads(pools["index"].tobytes(), object_hook=fetch)
    return index["version"], index["recordings"]


def serve(version, *operators):
    """Completes the recordings in the file argv[1] into argv[2], by the operators' names."""
    functions = {function.__name__: function for function in operators}
    _, recordings = load(sys.argv[1])
    for recording in recordings:
        arrays = {key: recording[key] for key in ("maps", "boxes", "bins", "grad")}
        options = {k: v for k, v in recording["options"].items() if k != "convention"}
        recording.update(functions[recording["operator"]](**arrays, **options))
    save(sys.argv[2], version, recordings)


def given(**keywords):
    """Leaves out None, so that the framework's own default applies."""
    return {key: value for key, value in keywords.items() if value is not None}
