"""The rllib-evaluate command."""

from __future__ import annotations

import argparse
import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import command

if TYPE_CHECKING:
    from .playing import Score

PROGRESS_SECONDS = 5


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        return int(text)

    return whole_number


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return found
    raise argparse.ArgumentTypeError("""give a JSON object, as in '{"g": 2.0}'""")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rllib-evaluate",
        description="Play episodes with a trained policy, with explore=False, and print returns.",
        epilog=command.TRUST,
    )
    add = parser.add_argument
    add("source", metavar="CHECKPOINT|POLICY.onnx", help="also the folder of a trial or a sweep")
    add("--env", metavar="ID", help="default: the environment that the policy was trained in")
    add("--env-config", type=_json_object, metavar="JSON", help="changes to its env_config")
    add("--episodes", type=_at_least(1), default=10, metavar="N", help="default: %(default)s")
    add("--max-steps", type=_at_least(1), metavar="N", help="end each episode after N steps")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="episode i is reset with N + i")
    add("--video", metavar="FILE", help="film the first episode; a .gif needs no ffmpeg")
    command.add_choices(parser)
    return parser


def _scores(options: argparse.Namespace) -> list[Score]:
    # Only now, because RLlib takes seconds to import and `--help` does without it.
    from . import environments, normalizing, playing, sources, teams, video

    source, scores = sources.find(options.source, options.best), list[playing.Score]()
    file, camera, shown = (
        options.video and sources.local_path(options.video),
        None,
        time.monotonic(),
    )

    def watch(score: Score) -> None:
        nonlocal shown
        if camera and not scores:
            camera.shoot(score.steps)
        if time.monotonic() - shown > PROGRESS_SECONDS:
            shown = time.monotonic()
            place = f"episode {len(scores) + 1} of {options.episodes}, step {score.steps}"
            print(f"Playing {place}", file=sys.stderr)

    with contextlib.ExitStack() as ending:
        frames = file and Path(ending.enter_context(video.film_to(file)))
        sources.import_all(options.imports)
        env = environments.make(source, options.env, options.env_config, to_film=bool(file))
        ending.callback(env.close)
        team = teams.team_for(source, env, options.policy, options.agent)
        for warning in normalizing.losses_of(source):
            print(f"warning: {warning}", file=sys.stderr)
        camera = video.Camera(env, frames) if file else None
        print(f"Playing {options.episodes} episodes", file=sys.stderr)
        for episode in range(options.episodes):
            scores.append(playing.play(team, env, options.seed + episode, watch, options.max_steps))
        if cut := sum(score.is_cut_short for score in scores):
            print(f"--max-steps ended {cut} of the {len(scores)} episodes", file=sys.stderr)
        if camera:
            camera.write(file)
            print(f"Wrote {file}", file=sys.stderr)
    return scores


def _summary(scores: list[Score], as_json: bool) -> str:
    returns, lengths = [score.total for score in scores], [score.steps for score in scores]
    mean = statistics.fmean(returns)
    if as_json:
        return json.dumps({"returns": returns, "lengths": lengths, "mean_return": mean})
    spread = statistics.fmean((one - mean) ** 2 for one in returns) ** 0.5
    lines = [
        f"Episode {i}: return {s.total:.6g} in {s.steps} steps" for i, s in enumerate(scores, 1)
    ]
    lines += [f"Mean return {mean:.6g}, standard deviation {spread:.3g}"]
    return "\n".join(lines) + f", from {min(returns):.6g} to {max(returns):.6g}"


def main() -> int:
    options = parser().parse_args()
    return command.run(lambda: _summary(_scores(options), options.json))
