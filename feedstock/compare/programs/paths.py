"""Where each way of writing a path leads."""

import contextlib
import os
import shutil
from pathlib import Path

import new_stack
import old_stack
from facts import outcome, running
from ray import tune
from ray.train._internal.storage import StorageContext


def spellings(top):
    """Each name, with a path as a user writes it and the folder that it should mean."""
    return {
        "absolute": (f"{top}/run", "run"),
        "object": (top / "run", "run"),
        "spaces": (f"{top}/my run/100% é", "my run/100% é"),
        "last-slash": (f"{top}/run/", "run"),
        "colon": (f"{top}/run:1", "run:1"),
        "link-and-dots": (f"{top}/link/../run", "deep/run"),
        "uri": (f"file://{top}/run", "run"),
        "uri-with-spaces": (f"file://{top}/my%20run", "my run"),
        "home": ("~/paths/run", "run"),
        "home-object": (Path("~/paths/run"), "run"),
        "relative": ("run", "here/run"),
        "relative-dots": ("../run", "run"),
    }


@contextlib.contextmanager
def empty(top):
    for name in ("here", "deep/er"):
        (top / name).mkdir(parents=True)
    (top / "link").symlink_to("deep/er")
    before = Path.cwd()
    os.chdir(top / "here")
    try:
        yield
    finally:
        os.chdir(before)
        shutil.rmtree(top)


def holding(top, marker):
    """A URI that is taken for a relative path repeats `top`, which each side has its own of."""
    folders = (str(file.parent.relative_to(top)) for file in top.rglob(marker))
    return sorted(folder.replace(str(top), "/TOP") for folder in folders)


def checkpoints(facts, stack):
    top = Path.home() / "paths"
    config = new_stack.config("PPO") if stack == "new" else old_stack.config("PPO", "torch")
    with running(config) as algorithm:
        pairs = [("save", "restore")] + [("save_to_path", "restore_from_path")] * (stack == "new")
        stored = algorithm.save(str(Path.home() / f"paths-{stack}")).checkpoint.path

        def call(method, path):
            return outcome(lambda: getattr(algorithm, method)(path))

        for name, (path, meant) in spellings(top).items():
            for save, restore in pairs:
                with empty(top):
                    facts[f"{name}/{save}"] = [call(save, path), holding(top, "algorithm_state.*")]
                with empty(top):
                    shutil.copytree(stored, top / meant)
                    facts[f"{name}/{restore}"] = call(restore, path)


def results_of_tune(facts):
    top = Path.home() / "paths"

    def store(path):
        return outcome(lambda: StorageContext(tune.RunConfig(storage_path=path).storage_path, "it"))

    for name, (path, _) in spellings(top).items():
        with empty(top):
            facts[name] = [store(path), holding(top, "it")]
