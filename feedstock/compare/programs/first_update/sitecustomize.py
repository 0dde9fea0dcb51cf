"""In every process of an example: creates the file $FIRST_UPDATE when an update has been made."""

import functools
import importlib.util
import os
import sys

WATCHED = {
    "ray.rllib.core.learner.learner": ("Learner", "_log_steps_trained_metrics"),
    "ray.rllib.utils.metrics.learner_info": ("LearnerInfoBuilder", "add_learn_on_batch_results"),
    "ray.tune.execution.tune_controller": ("TuneController", "_process_trial_results"),
}


def watch(owner, name):
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*arguments, **options):
        result = original(*arguments, **options)
        # An algorithm's first result may come before its first update.
        if owner.__name__ != "TuneController" or "ray.rllib.algorithms" not in sys.modules:
            open(os.environ["FIRST_UPDATE"], "w").close()
        return result

    setattr(owner, name, watched)


class Watcher:
    def find_spec(self, name, path, target=None):
        if name not in WATCHED:
            return None
        owner, method = WATCHED.pop(name)
        spec = importlib.util.find_spec(name)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), watch(vars(module)[owner], method))
        return spec


sys.meta_path.insert(0, Watcher())
