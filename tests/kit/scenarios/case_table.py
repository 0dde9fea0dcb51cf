"""The table of cases behind the promise in docs/flavours.md, and the subsets that cover it."""

import importlib
import itertools
import random
from typing import NamedTuple

from scenarios.default_configs import algorithm_table
from scenarios.robots import ACTIONS, OBSERVATIONS, SOLO, TEAM, Robot, Team

OPTIONS = ("lstm", "filter", "remote", "team")


class Case(NamedTuple):
    algorithm: str
    mode: str  # The argument of config.framework().
    observation: str = "float32"
    action: str = "discrete"
    lstm: bool = False
    filter: bool = False
    remote: bool = False
    team: bool = False

    def __str__(self):
        return "-".join([*self[:4], *(name for name in OPTIONS if getattr(self, name))])

    @property
    def observation_space(self):
        return OBSERVATIONS[self.observation]

    @property
    def action_space(self):
        return ACTIONS[self.action]

    @property
    def env_config(self):
        return {"observation": self.observation, "action": self.action}

    @property
    def agents(self):
        return TEAM if self.team else (SOLO,)

    def policy_of(self, agent):
        return agent if self.team else "default_policy"

    def base_config(self):
        """The part of the config that is the same on both API stacks."""
        module = importlib.import_module(f"ray.rllib.algorithms.{self.algorithm.lower()}")
        config = getattr(module, f"{self.algorithm}Config")().framework(self.mode)
        config.environment(Team if self.team else Robot, env_config=self.env_config)
        config.env_runners(num_env_runners=int(self.remote))
        config.debugging(seed=1, log_sys_usage=False)  # Stopping that monitor takes up to 0.7 s.
        if self.team:
            config.multi_agent(policies=set(TEAM), policy_mapping_fn=lambda agent, *_, **__: agent)
        return config.reporting(min_time_s_per_iteration=0)


def every_case(stack):
    algorithms = [name for name, yes in algorithm_table(stack.PACKAGE).items() if yes]
    switches = [(False, True)] * len(OPTIONS)
    rows = itertools.product(algorithms, stack.MODES, OBSERVATIONS, ACTIONS, *switches)
    return [case for case in itertools.starmap(Case, rows) if stack.applies(case)]


def values(case):
    return set(enumerate(case))


def pairs(case):
    return set(itertools.combinations(enumerate(case), 2))


def covering(cases, features, already=()):
    """Few cases that, with those chosen `already`, have every feature that any case has."""
    cases = random.Random(0).sample(cases, len(cases))
    cases.sort(key=lambda case: case.remote)  # Of equals, the one that starts no process.
    covered = set().union(*map(features, already))
    missing = {case: features(case) - covered for case in cases}
    chosen = []
    while missing := {case: left for case, left in missing.items() if left}:
        chosen.append(max(missing, key=lambda case: len(missing[case])))
        covered = missing.pop(chosen[-1])
        for left in missing.values():
            left -= covered
    return sorted(chosen)


def table(stack):
    """Cases with every value; more, with every pair of values; and one for each refusal."""
    by_refusal = {}
    for case in every_case(stack):
        refusal = stack.refusal(case)
        by_refusal.setdefault(refusal and (case.algorithm, case.mode, refusal), []).append(case)
    accepted = by_refusal.pop(None)
    subset = covering(accepted, values)
    refused = [cases[0] for cases in by_refusal.values()]
    return subset, covering(accepted, pairs, already=subset), refused
