"""The settings of PPO, APPO and IMPALA in the known answers."""

from scenarios.cells import RATE

ALGORITHMS = ("PPO", "APPO", "IMPALA")


def configure(cell, config):
    options = cell.options
    config.training(lr=RATE)
    # The time limit comes after 5 steps.
    config.env_runners(rollout_fragment_length=4 if "short-fragments" in options else 8)
    if cell.algorithm == "PPO":
        config.training(train_batch_size=96, minibatch_size=48, num_epochs=5)
        if "lstm" in options and cell.task == "time-limit" and cell.mode.startswith("tf"):
            # In smaller batches, the policy's noise moves the shared values by a tenth.
            config.training(train_batch_size=512, minibatch_size=128)
    else:
        config.training(train_batch_size=24).reporting(min_sample_timesteps_per_iteration=240)
        if cell.mode != "new":
            config.reporting(min_train_timesteps_per_iteration=240)
    if "tiny-rewards" in options and cell.algorithm != "IMPALA":
        config.training(lr=RATE / 5)  # Adam's steps must be smaller than the values.
    # Each of the following is the subject of a cell, and no other cell has it.
    if "wide" in options:
        # Adam moves each weight by the rate, so 16 of them need 6,000 steps to add up to 1,000.
        _change_model(cell, config, fcnet_hiddens=[4096])
    if "shared" in options:
        _change_model(cell, config, vf_share_layers=True)
    if "minibatches" in options:
        config.training(minibatch_size=8)
    if "lambda" in options:
        config.training(lambda_=0.5)
    if "no-gae" in options:
        config.training(use_gae=False).env_runners(batch_mode="complete_episodes")


def _change_model(cell, config, **changes):
    if cell.mode == "new":
        config.rl_module(model_config=config.model_config | changes)
    else:
        config.training(model=changes)
