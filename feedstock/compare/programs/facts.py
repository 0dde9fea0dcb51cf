"""What a program notes, for the other side's notes to be compared with."""

import contextlib
import re

import numpy as np
import tree
from ray.rllib.utils.numpy import convert_to_numpy

# Metrics whose values come from the clock or the machine. Only their keys are compared.
CLOCKED = re.compile(
    r"time(?!steps)|throughput|duration|_ms|_s$|per_sec|date|pid|trial_id|node_ip|hostname|connector"
    r"|/sample$"
)


class Facts(dict):
    def numbers(self, name, nest):
        leaves = tree.flatten(convert_to_numpy(nest, reduce_type=False))
        self[name] = [float(number) for leaf in leaves for number in np.ravel(leaf)]
        assert self[name], f"{name} holds no number"

    def weights(self, name, algorithm):
        weights = algorithm.get_weights()
        # In graph mode the names are numbered by how many policies the process has built.
        in_order = algorithm.config.framework_str == "tf"
        self.numbers(name, [list(w.values()) for w in weights.values()] if in_order else weights)

    def metrics(self, name, result):
        for path, value in tree.flatten_with_path({**result, "config": {}, "perf": {}}):
            key = "/".join(map(str, path))
            value = value.peek() if hasattr(value, "peek") else value
            self[f"{name}/{key}"] = (
                None if CLOCKED.search(key) else repr(np.float64(value).tolist())
            )


def outcome(function):
    """Whether it works. Messages may differ between the sides."""
    try:
        function()
    except Exception as error:
        return type(error).__name__
    return "works"


@contextlib.contextmanager
def running(config):
    algorithm = config.build_algo()
    try:
        # Stock Ray leaves this to chance.
        buffer = getattr(algorithm, "replay_buffer", algorithm.local_replay_buffer)
        if hasattr(buffer, "rng"):
            buffer.rng = np.random.default_rng(0)
        yield algorithm
    finally:
        algorithm.stop()
