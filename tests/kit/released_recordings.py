"""Recordings in format 1, and offline checkpoints, that 2.61.0 build 30 wrote.

To write tests/data/recordings/FLAVOUR.tar.xz, run this file under recipe/tests/isolated.py with
the Python of an environment that holds a flavour from that release. Build 29 and stock Ray
write the same format.
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import demonstrations
import numpy as np
from demonstrations import MODES

MODE = MODES[0]
ARCHIVE = (
    Path(__file__).parents[1] / "data/recordings" / f"{'torch' if MODE == 'new' else 'tf'}.tar.xz"
)
NEAR_ZERO = (-1.0, 1.0)


def write():
    sent = {}
    kinds = ["plain", "filtered", *["columns"] * (MODE == "new")]
    for kind in kinds:
        config = demonstrations.teacher(
            MODE, Path(kind).absolute(), 100, filtered=kind == "filtered"
        )
        if kind != "filtered":
            config.environment(env_config={"places": NEAR_ZERO})
        if kind == "columns":
            config.offline_data(output_write_episodes=False)
        sent[kind] = demonstrations.record(config).tolist()

    # The manual of that release asked for scaled actions on the new API stack.
    wanted, noise = ((-0.4, 0.6), 0.06) if MODE == "new" else ((30, 80), 3)
    Path("own").mkdir()
    columns = demonstrations.demonstrated(wanted, noise)
    columns["obs"] = (np.array(columns["obs"]) - 10).tolist()
    # Ray Data takes seconds to begin each pass, so one pass must do.
    demonstrations.write(
        MODE, "own", {name: rows * (40 if MODE == "new" else 1) for name, rows in columns.items()}
    )
    config = demonstrations.pupil(MODE, "MARWIL", "own", updates=100, size=32, hiddens=[4])
    config.environment(None)
    if MODE == "new":
        config.offline_data(dataset_num_iters_per_learner=100)
        config.offline_data(map_batches_kwargs={"concurrency": 1})
    with demonstrations.running(config) as algorithm:
        algorithm.train()
        algorithm.save(str(Path("checkpoint").absolute()))
        sent["checkpoint"] = np.float64(demonstrations.at_places(algorithm, NEAR_ZERO)).tolist()
    Path("sent.json").write_text(json.dumps(sent))


def hide_the_prefix(file):
    """Pickled code names its file. A name of the same length keeps the pickle whole."""
    prefix = sys.prefix.encode()
    file.write_bytes(file.read_bytes().replace(prefix, b"/env".ljust(len(prefix), b"_")))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write()
        for file in Path("checkpoint").rglob("*.pkl"):
            hide_the_prefix(file)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(".", filter=anonymous)
