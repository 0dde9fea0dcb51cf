"""What `python3 -m feedstock compare` runs. It reads this file, so import nothing here.

Each entry is a function in this folder, and its arguments. A name that starts with tf- runs in
the TensorFlow flavour. A program that shows a declared difference has a twin that avoids it.
"""

LIMIT = {"limit": 4}
WHOLE, FRAGMENT = {"num_episodes": 4}, {"num_timesteps": 16}
PROGRAMS = {
    "ppo": ("new_stack.train", "PPO", ["as it is"]),
    "ppo-raw-advantages": ("new_stack.train", "PPO", ["envs"], LIMIT),
    "ppo-torques": ("new_stack.train", "PPO", ["torques"]),
    "ppo-lstm": ("new_stack.train", "PPO", ["lstm"]),
    "ppo-lstm-shared": ("new_stack.train", "PPO", ["lstm", "one encoder"]),
    "ppo-agents": ("new_stack.train", "PPO", ["team"]),
    "ppo-remote": ("new_stack.train", "PPO", ["remote"], {"seeded": True}),
    "appo": ("new_stack.train_in_step", "APPO", FRAGMENT, LIMIT),
    "appo-true-ends": ("new_stack.train_in_step", "APPO", WHOLE),
    "impala": ("new_stack.train_in_step", "IMPALA", FRAGMENT, LIMIT),
    "impala-true-ends": ("new_stack.train_in_step", "IMPALA", WHOLE),
    "dqn": ("new_stack.train", "DQN", [], LIMIT),
    "dqn-envs": ("new_stack.train", "DQN", ["envs"], LIMIT),
    "dqn-uniform": ("new_stack.train", "DQN", ["uniform"]),
    "dqn-n-step": ("new_stack.train", "DQN", ["n-step"]),
    "dqn-agents": ("new_stack.train", "DQN", ["team"]),
    "dqn-agents-shared": ("new_stack.train", "DQN", ["team", "shared"]),
    "sac": ("new_stack.train", "SAC", [], LIMIT),
    "tqc": ("new_stack.train", "TQC"),
    "dreamerv3": ("new_stack.train", "DreamerV3"),
    "bc": ("new_stack.train_offline", "BC"),
    "marwil": ("new_stack.train_offline", "MARWIL"),
    "cql": ("new_stack.train_offline", "CQL"),
    "cql-unit-box": ("new_stack.train_offline", "CQL", {"unit": True}),
    "iql": ("new_stack.train_offline", "IQL"),
    "evaluation-ppo": ("workflows.evaluation", "PPO"),
    "evaluation-sac": ("workflows.evaluation", "SAC"),
    "resume-ppo": ("workflows.resume", "new", "PPO", {"use_kl_loss": False}, {}),
    "resume-ppo-changed": ("workflows.resume", "new", "PPO", {}, {"kl_coeff": 0.9}),
    "resume-ppo-other-rate": (
        "workflows.resume",
        "new",
        "PPO",
        {"use_kl_loss": False},
        {"lr": 1e-3},
    ),
    "resume-sac": ("workflows.resume", "new", "SAC", {}, {}),
    "resume-old-ppo": ("workflows.resume", "old", "PPO", {}, {}),
    "resume-old-ppo-changed": ("workflows.resume", "old", "PPO", {}, {"clip_param": 0.01}),
    "warm-start-learner": ("workflows.warm_start", "SAC", "learner_group"),
    "warm-start-module": ("workflows.warm_start", "DQN", "learner_group/learner/rl_module"),
    "going-back": ("workflows.going_back",),
    "self-play": ("workflows.self_play",),
    "own-parts": ("workflows.own_parts",),
    "pbt": ("workflows.population",),
    "scaling": ("probes.scaling",),
    "flattening": ("probes.flattening",),
    "filter": ("probes.filtering", []),
    "filter-remote": ("probes.filtering", ["remote"]),
    "acting-between-iterations": ("probes.acting_between_iterations",),
    "twelve-agents": ("probes.many_agents",),
    "several-agents": ("probes.copies_of_one_env",),
    "streams": ("probes.streams",),
    "settings": ("probes.settings",),
    "pettingzoo": ("probes.ends_in_pettingzoo",),
    "process": ("process.in_a_new_process",),
    "tf-process": ("process.in_a_new_process",),
    "paths": ("paths.checkpoints", "new"),
    "paths-old": ("paths.checkpoints", "old"),
    "paths-tune": ("paths.results_of_tune",),
    "own-shared-layer": ("own_layers.shared_with_the_target",),
    "own-buffer": ("own_layers.train", "Centring"),
    "own-lstm": ("own_layers.train", "Halving", "lstm", "one encoder"),
    "own-module": ("own_layers.own_module",),
}
for prefix, framework in (("old", "torch"), ("tf", "tf2"), ("tf-graph", "tf")):
    for name in ("PPO", "APPO", "IMPALA", "DQN", "SAC", "BC", "MARWIL", "CQL"):
        PROGRAMS[f"{prefix}-{name.lower()}"] = ("old_stack.train", name, framework)
PROGRAMS |= {
    "old-appo-limit": ("old_stack.train", "APPO", "torch", [], LIMIT),
    "old-impala-limit": ("old_stack.train", "IMPALA", "torch", [], LIMIT),
    "old-dqn-n-step": ("old_stack.train", "DQN", "torch", ["n-step"]),
    "old-ppo-agents": ("old_stack.train", "PPO", "torch", ["team"]),
    "old-ppo-lstm": ("old_stack.train", "PPO", "torch", ["lstm", "filter"], LIMIT),
    "old-ppo-remote": ("old_stack.train", "PPO", "torch", ["remote"], {"seeded": True}),
    "tf-import": ("probes.importing_rllib",),
    "client": ("workflows.behind_the_client",),
}

# Each gives the config of a checkpoint that crosses between the sides.
CHECKPOINTS = {
    "checkpoint-ppo": ("new_stack.config", "PPO"),
    "checkpoint-ppo-lstm": ("new_stack.config", "PPO", "lstm"),
    "checkpoint-dqn": ("new_stack.config", "DQN"),
    "checkpoint-sac": ("new_stack.config", "SAC"),
    "checkpoint-old-ppo": ("old_stack.config", "PPO", "torch", "filter"),
    "checkpoint-old-dqn": ("old_stack.config", "DQN", "torch"),
    "tf-checkpoint-ppo": ("old_stack.config", "PPO", "tf2", "filter"),
    "tf-graph-checkpoint-ppo": ("old_stack.config", "PPO", "tf"),
}

# Only with --all.
LONG = {
    *("dreamerv3", "pbt", "filter-remote", "old-ppo-remote", "tf-graph-checkpoint-ppo"),
    *(name for name in PROGRAMS if name.startswith("tf-") and name not in ("tf-ppo", "tf-dqn")),
}
