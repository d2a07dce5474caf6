import warnings

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import jaxrl
from jaxrl.agents.actor_critic import ActorCritic
from jaxrl.cli import main
from jaxrl.config.files import to_dict
from tests.probes import KEY, Corridor, rollout, steps_saved, tiny


def read(tmp_path, content, **changes):
    """The trials, and all that was said."""
    path = tmp_path / "file.yaml"
    path.write_bytes(content if isinstance(content, bytes) else yaml.safe_dump(content).encode())
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        return jaxrl.from_rllib(path, **changes), "\n".join(str(x.message) for x in said)


def one(tmp_path, run, env="CartPole-v1", stop=None, **config):
    (trial,), said = read(tmp_path, {"x": {"run": run, "env": env, "stop": stop, "config": config}})
    return to_dict(trial.config), said


def has(config, **expected):
    assert {name: config[name] for name in expected} == expected


def test_ppos_defaults(tmp_path):
    config, said = one(tmp_path, "PPO")
    has(config, lr=5e-5, value_coef=2, entropy_coef=0, max_grad_norm=None, gae_lambda=1)
    has(config, clip_ratio=0.3, clip_value=10, kl_coef=0.2, kl_target=0.01, num_epochs=30)
    has(config, num_envs=2, rollout_length=2000, fragment_length=200, minibatch_size=125)
    has(config, network=[256, 256], activation="tanh", shared_network=False, total_steps=10**7)
    has(config, normalize_obs=False, normalize_rewards=False, normalize_advantages=True)
    assert "sgd_minibatch_size 128 is rounded to 125" in said and "10,000,000" in said


def test_summed_losses_become_means(tmp_path):
    config, _ = one(tmp_path, "A2C", "Breakout-v0", num_workers=5, num_envs_per_worker=5)
    has(config, num_envs=25, rollout_length=20, max_grad_norm=0.08, optimizer_eps=1e-8 / 500)
    has(config, optimizer="adam", lr=1e-4, value_coef=0.5, normalize_advantages=False)
    has(config, env="BreakoutNoFrameskip-v0", clip_rewards=True, shared_network=True)
    same = [[16, [8, 8], [4, 4], "same"], [32, [4, 4], [2, 2], "same"]]
    has(config, network=[*same, [256, [11, 11], [1, 1], [0, 0]]], activation="relu")
    config, _ = one(tmp_path, "A3C", num_workers=3, model={"use_lstm": True})
    has(config, num_actors=3, rollout_length=10, max_grad_norm=4, recurrent_size=256)
    config, said = one(tmp_path, "IMPALA", num_workers=32, num_envs_per_worker=5)
    has(config, num_envs=160, rollout_length=50, num_actors=32, max_grad_norm=0.08, lr=5e-4)
    has(config, rollouts_per_update=2)
    config, said = one(tmp_path, "IMPALA", train_batch_size=10_000)
    has(config, num_envs=8, num_actors=2, rollouts_per_update=50)
    assert "2 envs x 50 steps became 8 x 50" in said


def test_dqns_defaults_and_both_spellings(tmp_path):
    config, _ = one(tmp_path, "DQN")
    has(config, double=True, dueling=True, prioritized=True, priority_alpha=0.6, priority_beta=0.4)
    has(config, network=[256] * 2, replay_capacity=50_000, learning_starts=1000, n_step=1)
    has(config, target_period=500, epsilon=[[0, 1], [10_000, 0.02]], replay_ratio=8, lr=5e-4)
    old = {"buffer_size": 900, "learning_starts": 7, "prioritized_replay": False}
    old |= {"schedule_max_timesteps": 4000, "exploration_fraction": 0.5, "sample_batch_size": 2}
    old |= {"exploration_final_eps": 0.1, "num_workers": 2}
    new = {"replay_buffer_config": {"capacity": 900, "type": "MultiAgentReplayBuffer"}}
    new |= {"exploration_config": {"epsilon_timesteps": 2000, "final_epsilon": 0.1}}
    new |= {"num_steps_sampled_before_learning_starts": 7, "rollout_fragment_length": 2}
    config, _ = one(tmp_path, "DQN", **old)
    assert config == one(tmp_path, "DQN", num_env_runners=2, **new)[0]
    has(config, epsilon=[[0, 1], [2000, 0.1]], prioritized=False, replay_capacity=900, num_envs=2)


def test_sacs_defaults_and_both_spellings(tmp_path):
    config, _ = one(tmp_path, "SAC", "Pendulum-v1", {"training_iteration": 3})
    has(config, network=[256] * 2, critic_layers=[256] * 2, activation="relu", layer_norm=False)
    has(config, num_envs=1, batch_size=256, replay_ratio=256, learning_starts=1500, n_step=1)
    has(config, lr=3e-4, actor_lr_scale=1, temperature=1, target_entropy=-1, target_mix=0.005)
    has(config, prioritized=False, normalize_rewards=False, huber_delta=1, total_steps=300)
    rates = {"actor": 1e-3, "critic": 2e-3, "entropy": 8e-3}
    old = {"optimization": {f"{name}_learning_rate": x for name, x in rates.items()}}
    old |= {"Q_model": {"fcnet_hiddens": [9]}, "policy_model": {"fcnet_hiddens": [7]}}
    new = {"actor_lr": 1e-3, "critic_lr": 2e-3, "alpha_lr": 8e-3}
    new |= {"q_model_config": old["Q_model"], "policy_model_config": old["policy_model"]}
    config, _ = one(tmp_path, "SAC", "Pendulum-v1", **old)
    assert config == one(tmp_path, "SAC", "Pendulum-v1", **new)[0]
    has(config, network=[7], critic_layers=[9], lr=2e-3, actor_lr_scale=0.5, temperature_lr_scale=4)


def test_sacs_entropy_and_targets_are_converted(tmp_path):
    given = {"target_entropy": -6, "tau": 0.75, "target_network_update_freq": 2}
    config, said = one(tmp_path, "SAC", "Hopper-v3", no_done_at_end=True, **given)
    has(config, target_entropy=-2, target_mix=0.5)
    assert "over 2 gradient steps" in said and "at time limits only" in said
    config, _ = one(tmp_path, "SAC", "Pendulum-v1", enable_rl_module_and_learner=True)
    has(config, prioritized=True, actor_lr_scale=pytest.approx(0.1))


def test_stops_schedules_and_old_environments(tmp_path):
    stop = {"env_runners/episode_return_mean": 150, "time_total_s": 60, "training_iteration": 3}
    config, _ = one(tmp_path, "PPO", "CartPole-v0", stop, lr_schedule=[[0, 1e-3], [2e7, 1e-12]])
    has(config, stop_return=150, stop_seconds=60, total_steps=12_000, lr=[[0, 1e-3], [2e7, 1e-12]])
    has(config, env="CartPole-v1", env_kwargs={"max_steps_in_episode": 200})
    config, _ = one(tmp_path, "PPO", "Pendulum-v0", observation_filter="MeanStdFilter")
    has(config, env="Pendulum-v1", normalize_obs=True, state_dependent_std=True)


@pytest.mark.parametrize("written", ["linear", None])
def test_a_linear_or_null_activation_is_none(tmp_path, written):
    config, _ = one(tmp_path, "PPO", model={"fcnet_activation": written})
    has(config, activation="linear")
    config, _ = one(tmp_path, "PPO", "Pong-v5", model={"conv_activation": written})
    has(config, activation="linear")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Walker2d-v1", "Walker2d-v4"),
        ("InvertedDoublePendulum-v2", "InvertedDoublePendulum-v4"),
        ("Ant-v3", "Ant-v4"),
        ("FrozenLake-v0", "FrozenLake-v1"),
        ("Blackjack-v0", "Blackjack-v1"),
        ("BipedalWalker-v2", "BipedalWalker-v3"),
    ],
)
def test_a_retired_task_runs_as_its_successor_and_says_so(tmp_path, old, new):
    config, said = one(tmp_path, "PPO", old)
    assert config["env"] == new and f"{old} runs as {new}" in said


def test_a_prefix_keeps_an_old_mujoco_task(tmp_path):
    config, said = one(tmp_path, "PPO", "envpool:Hopper-v3")
    assert config["env"] == "envpool:Hopper-v3" and "runs as" not in said


def test_whole_episodes_bootstrap_only_where_the_rollout_ends(tmp_path):
    config, said = one(tmp_path, "PPO", batch_mode="complete_episodes")
    has(config, rollout_length=2000, fragment_length=None)
    assert "complete_episodes runs as rollouts of a fixed length" in said


def test_without_gae_lambda_is_1(tmp_path):
    config, said = one(tmp_path, "PPO", use_gae=False, lambda_=0.5)
    assert config["gae_lambda"] == 1 and "no effect without use_gae: lambda_" in said


def test_keys_without_effect_are_named_and_change_nothing(tmp_path):
    idle = {"_enable_rl_module_api": True, "_enable_learner_api": True, "enable_connectors": True}
    idle |= {"vtrace_drop_last_ts": False, "smoothing_num_episodes": 7, "devices": ["/cpu:0"]}
    idle |= {
        "trial_resources": {"cpu": 3},
        "metrics_smoothing_episodes": 7,
        "evaluation_interval": 1,
    }
    nested = {"env_config": {"nondeterministic": False}, "model": {"zero_mean": True}}
    config, said = one(tmp_path, "IMPALA", "ALE/Pong-v5", **idle, **nested)
    assert config == one(tmp_path, "IMPALA", "ALE/Pong-v5")[0]
    assert [key for key in [*idle, "nondeterministic", "zero_mean"] if key not in said] == []
    assert "averages the entropy" in said


def test_older_names_mean_the_same(tmp_path):
    def configs(**experiment):
        return [x.config for x in read(tmp_path, {"x": {"env": "Acrobot-v1"} | experiment})[0]]

    old = {"sgd_stepsize": 0.01, "sgd_batchsize": 20, "timesteps_per_batch": 100}
    new = {"lr": 0.01, "minibatch_size": 20, "train_batch_size": 100}
    wanted = configs(run="PPO", num_samples=2, config=new)
    assert len(wanted) == 2 and configs(alg="PPO", num_trials=2, config=old) == wanted
    replay = {"replay_buffer_config": {"min_size_for_sampling": 70}}
    assert [x.learning_starts for x in configs(run="DQN", repeat=3, config=replay)] == [70] * 3


def test_rllibs_own_preprocessor_turns_the_deepmind_wrappers_off(tmp_path):
    plain = {"stack_num": 1, "noop_max": 1, "use_fire_reset": False, "episodic_life": False}
    gray = {"grayscale": True, "zero_mean": False}
    config, said = one(
        tmp_path, "A3C", "BoxingDeterministic-v4", preprocessor_pref="rllib", model=gray
    )
    has(config, env_kwargs=plain | {"gray_scale": True}, clip_rewards=False)
    assert (
        "turns off the frame stack" in said and "only Ray" not in said and "zero_mean" not in said
    )
    own = {"preprocessor_pref": "rllib", "clip_rewards": True}
    config, said = one(tmp_path, "A3C", "BoxingNoFrameskip-v4", **own)
    every_frame = {"gray_scale": False, "frame_skip": 1, "max_episode_steps": 108_000}
    has(config, env_kwargs=plain | every_frame, clip_rewards=True)
    assert "zero_mean would scale" in said
    config, said = one(tmp_path, "A3C", preprocessor_pref="rllib")
    assert config == one(tmp_path, "A3C")[0] and "outside Atari: preprocessor_pref" in said


def test_the_deepmind_wrappers_can_go_without_their_stack(tmp_path):
    own = {"model": {"framestack": False}, "env_config": {"frameskip": 1}}
    config, _ = one(tmp_path, "PPO", "ALE/Boxing-v5", preprocessor_pref="deepmind", **own)
    has(config, env_kwargs={"stack_num": 1}, clip_rewards=True)


def test_dqns_hiddens_are_the_head(tmp_path):
    has(one(tmp_path, "DQN")[0], network=[256, 256], activation="tanh", head_layers=[256])
    has(one(tmp_path, "DQN", hiddens=[9, 7])[0], network=[256, 256], head_layers=[9, 7])
    has(one(tmp_path, "DQN", hiddens=[])[0], network=[256, 256], head_layers=[])
    has(one(tmp_path, "DQN", model={"fcnet_hiddens": []})[0], network=[256], head_layers=[256])


def test_dqns_fragment_holds_n_steps(tmp_path):
    config, said = one(tmp_path, "DQN", n_step=8)
    has(config, n_step=8, rollout_length=8, replay_ratio=4)
    assert "rollout_fragment_length 4 is raised to n_step, 8" in said
    has(one(tmp_path, "DQN", n_step=2)[0], rollout_length=4)
    has(one(tmp_path, "DQN", n_step=2, rollout_fragment_length="auto")[0], rollout_length=2)


@pytest.mark.parametrize(
    ("stack", "summed"),
    [
        ({"enable_rl_module_and_learner": True}, 1),
        ({"num_learners": 1}, 1),
        ({"train_batch_size_per_learner": 500}, 1),
        ({"enable_rl_module_and_learner": False, "num_learners": 1}, 500),
        ({"_enable_learner_api": True, "num_learner_workers": 1}, 500),
        ({"num_env_runners": 2}, 500),
    ],
)
def test_impalas_loss_is_a_mean_only_on_the_new_stack(tmp_path, stack, summed):
    config, _ = one(tmp_path, "IMPALA", **stack)
    has(config, max_grad_norm=40 / summed, optimizer_eps=1e-8 / summed)


def test_a_grid_over_the_api_stack_collapses_except_for_impala(tmp_path):
    config = {"enable_rl_module_and_learner": {"grid_search": [True, False]}}
    experiment = {"run": {"grid_search": ["PPO", "IMPALA"]}, "env": "CartPole-v1", "config": config}
    trials, _ = read(tmp_path, {"x": experiment})
    assert sorted(trial.config.agent for trial in trials) == ["impala", "impala", "ppo"]


@pytest.mark.parametrize(
    ("experiment", "batch"),
    [
        ({"framework": "torch"}, 200),
        ({"num_rollout_workers": 2}, 32),
        ({"rollout_fragment_length": "auto"}, 32),
        ({"stop": {"sampler_results/episode_reward_mean": 9}}, 32),
        ({"env": "ALE/Boxing-v5"}, 32),
    ],
)
def test_a2cs_default_batch_follows_the_files_age(tmp_path, experiment, batch):
    config, said = one(tmp_path, "A2C", **experiment)
    assert config["num_envs"] * config["rollout_length"] == batch and f"it is {batch}" in said


def test_an_iteration_of_small_batches_is_a_time(tmp_path):
    stop = {"training_iteration": 6}
    config, said = one(tmp_path, "IMPALA", stop=stop)
    assert config["stop_seconds"] == 60 and "counts as 10 seconds" in said
    has(one(tmp_path, "A3C", stop=stop | {"time_total_s": 20})[0], stop_seconds=20)
    config, _ = one(tmp_path, "IMPALA", stop=stop, min_iter_time_s=0)
    has(config, stop_seconds=None, total_steps=3000)


def test_the_stopping_score_is_a_mean_over_the_smoothed_episodes(tmp_path):
    stop = {"episode_reward_mean": 90}
    config, _ = one(tmp_path, "PPO", stop=stop, metrics_num_episodes_for_smoothing=7)
    has(config, stop_return=90, stop_episodes=7)


def test_the_batch_is_the_same_on_however_many_devices(tmp_path):
    sizes = {"num_workers": 30, "train_batch_size": 5000, "sgd_minibatch_size": 500}
    config, said = one(tmp_path, "PPO", num_gpus=6, **sizes)  # the tests have 4
    assert config["devices"] == 3 and config["minibatch_size"] % 6 == 0
    assert abs(30 * config["rollout_length"] - 5000) < 100
    assert "num_gpus is 6; the same global batch runs on 3 x cpu" in said


def test_returns_bootstrap_after_each_fragment():
    own = {"normalize_rewards": False, "fragment_length": 1, "gamma": 0.5, "network": [8]}
    train = tiny("a2c", env=Corridor(True), **own)
    state, t, _ = rollout(train, KEY)
    parts = ActorCritic(train.config, train.spec)
    samples = parts.samples(state.learner, state.hparams, t, train.placement.axis)
    np.testing.assert_allclose(samples.target[:4], 1 + 0.5 * samples.value[4:8], rtol=1e-5)


FILE = """\
# Two experiments.
first:
    run: {grid_search: [A2C, PPO]}
    env: CartPole-v1
    num_samples: 2
    stop: {timesteps_total: 1e7}
    config:
        framework: {grid_search: [tf, torch]}
        lr: 1e-4  # the rate
        model:
            fcnet_hiddens: [8, {grid_search: [4, 6]}]
second:
    run: DQN
    config: {env: Acrobot-v1, framework: tf, seed: 5}
"""


def test_grids_samples_and_experiments(tmp_path):
    trials, said = read(tmp_path, FILE.encode())
    found = [(x.config.agent, x.config.network[1], x.config.seed) for x in trials]
    grid = [(agent, width, seed) for agent in ("a2c", "ppo") for width in (4, 6) for seed in (0, 1)]
    assert found == [*grid, ("dqn", 256, 5)] and len({trial.folder for trial in trials}) == 9
    assert said.count("framework") == 1
    assert (trials[0].config.lr, trials[0].config.total_steps) == (1e-4, 10**7)
    saved = FILE.replace("\n", "\r\n").replace("A2C", "a2c").replace("lr:", "LR:")
    again, _ = read(tmp_path, saved.encode("utf-8-sig"))
    assert [x.config for x in again] == [x.config for x in trials]


@pytest.mark.slow
def test_the_command_prints_or_trains_every_run(tmp_path, capsys):
    (tmp_path / "a.yaml").write_text(FILE)
    assert main(["train", str(tmp_path / "a.yaml"), "--dry-run", "--gamma", "0.9"]) == 0
    shown = capsys.readouterr()
    assert [x["gamma"] for x in yaml.safe_load_all(shown.out)] == [0.9] * 9
    assert "concern only Ray: framework" in shown.err
    (tmp_path / "b.yaml").write_text(
        FILE.replace("{grid_search: [A2C, PPO]}", "A2C").split("second")[0]
    )
    flags = ["--total-steps", "400", "--run-dir", str(tmp_path / "runs")]
    assert main(["train", str(tmp_path / "b.yaml"), *flags]) == 0
    assert [steps_saved(run) for run in tmp_path.glob("runs/*/seed-*")] == [[400]] * 4


BOMB = "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9 if i else ''}0]\n" for i in range(12))
HEAD = "x:\n  run: PPO\n  env: CartPole-v1\n"
SWING = HEAD.replace("PPO", "SAC").replace("CartPole", "Pendulum")
PONG = HEAD.replace("CartPole-v1", "Pong-v5")
TEN = "{grid_search: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no settings"),
        (BOMB, "line .*expands past"),
        (HEAD + "  run: A2C", "line 4: 'run' is given twice"),
        (HEAD + "  config: !!python/object/apply:os.getcwd []", "line 4"),
        (HEAD + "  config: {clip_param: wide}", "clip_param should be a valid number"),
        (HEAD + "  config: {num_workers: 1, num_env_runners: 2}", "disagree"),
        (HEAD + "  config: {clip_parm: 1}", "'clip_parm'; the nearest is 'clip_param'"),
        (HEAD + "  config: {double_q: true}", "unsupported PPO key 'double_q'"),
        (HEAD + "  config: {model: {use_attention: true}}", "use_attention: True is not supp"),
        (HEAD + "  config: {model: {custom_model: mine}}", "'model.custom_model'"),
        (HEAD + "  config: {batch_mode: whole}", "batch_mode: whole is not supported"),
        (HEAD + "  config: {use_gae: false, use_critic: false}", "use_critic: False"),
        (HEAD + "  config: {model: {fcnet_hiddens: []}}", "fcnet_hiddens: .. is not supported"),
        (HEAD + "  config: {grad_clip_by: value}", "grad_clip_by: value"),
        (HEAD + "  repeat: 2\n  num_samples: 3", "repeat and num_samples disagree"),
        (HEAD + "  stop: {training_iteration: 5}\n  config: {min_iter_time_s: 9}", "on speed"),
        (PONG + "  config: {preprocessor_pref: mine}", "preprocessor_pref: mine"),
        (PONG + "  config: {preprocessor_pref: null}", "preprocessor_pref: null"),
        ("clip_param: 0.2\nenv: CartPole-v1", "flat config, with no `run`"),
        ("model: {dim: 42}\nnum_workers: 3", "flat config, with no `run`"),
        ("run: PPO\nconfig: {env: CartPole-v1}", "the experiment has no name"),
        (HEAD + "  config: {clip_rewards: 5}", "clip_rewards: 5"),
        (HEAD + "  config: [1]", "should map keys to values"),
        (HEAD + "  stop: {episodes_total: 5}", "'stop.episodes_total'"),
        (HEAD + "  num_samples: 1e6", "num_samples .* the limit"),
        (
            HEAD + f"  config: {{a: {TEN}, b: {TEN}, c: {TEN}, d: {TEN}}}",
            "a x b x c x d makes 10,000",
        ),
        (HEAD + "  config: {lr: {grid_search: 3}}", "lr should be a list"),
        (HEAD.replace("PPO", ""), "run is missing"),
        (HEAD.replace("PPO", "TD3"), "run: TD3 is not supported"),
        (HEAD.replace("PPO", "SAC"), "SAC needs Box actions.* DQN or PPO"),
        (SWING + "  config: {twin_q: false}", "twin_q: False is not supported"),
        (SWING + "  config: {Q_model: {fcnet_activation: tanh}}", "not relu and tanh"),
        (SWING + "  config: {Q_model: {custom_model: x}}", "'q_model.custom_model'"),
        (HEAD.replace("  env: CartPole-v1\n", ""), "env is missing"),
    ],
    ids=lambda text: text[-30:],
)
def test_errors_name_the_file_and_the_key_or_line(tmp_path, text, message):
    with pytest.raises(jaxrl.ConfigError, match=f"file.yaml.*{message}"):
        read(tmp_path, text.encode())


SCALARS = (
    st.none() | st.booleans() | st.integers(-2, 300) | st.floats() | st.sampled_from(["auto", "x"])
)
WORDS = """num_workers num_envs_per_worker train_batch_size sample_batch_size sgd_minibatch_size lr
lr_schedule num_gpus grad_clip horizon model use_lstm fcnet_hiddens max_seq_len grid_search hiddens
env_config seed stop config num_samples vf_clip_param num_atoms replay_buffer_config type
n_step use_gae batch_mode fcnet_activation
enable_rl_module_and_learner metrics_smoothing_episodes"""
NAMES = st.sampled_from(WORDS.split())
VALUES = st.recursive(
    SCALARS, lambda x: st.lists(x, max_size=2) | st.dictionaries(NAMES, x), max_leaves=3
)


@pytest.mark.parametrize("run", ["A2C", "A3C", "PPO", "DQN", "IMPALA"])
@given(config=st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_experiment_gives_configs_or_a_clean_error(tmp_path_factory, run, config):
    content = {"x": {"run": run, "env": "CartPole-v1", "config": config}}
    try:
        trials, _ = read(tmp_path_factory.mktemp("fuzz"), content)
    except jaxrl.ConfigError as error:
        assert "file.yaml" in str(error) and "\n" not in str(error)
    else:
        assert {trial.config.agent for trial in trials} == {run.lower()}


def test_changes_come_before_scales_and_labels(tmp_path):
    grids = {"lr": {"grid_search": [1e-3, 1e-4]}, "seed": {"grid_search": [1, 2]}}
    content = {"x": {"run": "A2C", "env": "CartPole-v0", "num_samples": 2, "config": grids}}
    changes = {"lr": 0.5, "num_envs": 4, "env_kwargs": {"gravity": 5.0}, "total_steps": 1000}
    trials, said = read(tmp_path, content, **changes)
    assert [(x.labels["seed"], x.config.seed) for x in trials] == [(1, 1), (1, 2), (2, 2), (2, 3)]
    assert "lr" not in trials[0].labels and "10,000,000" not in said
    options = {"max_steps_in_episode": 200, "gravity": 5}
    has(to_dict(trials[0].config), lr=0.5, max_grad_norm=40 / 400, env_kwargs=options)


def test_dqn_normalizes_only_what_the_file_asks_for(tmp_path):
    has(one(tmp_path, "DQN")[0], normalize_obs=False, normalize_rewards=False, huber_delta=1)
    has(one(tmp_path, "DQN", observation_filter="MeanStdFilter")[0], normalize_obs=True)


@pytest.mark.filterwarnings("ignore:.*is rounded")
def test_a_flag_with_shares_follows_the_files_length(tmp_path, capsys):
    path = tmp_path / "a.yaml"
    path.write_text("a: {run: PPO, env: CartPole-v1, stop: {timesteps_total: 8000}}")
    assert jaxrl.from_rllib(path, lr=[["0%", 1], ["50%", 0]])[0].config.traced()["lr"][1][0] == 4000
    path.write_text("{env: CartPole-v1, num_workers: 2, model: {dim: 84}}")
    assert main(["train", str(path)]) == 2 and "flat config" in capsys.readouterr().err
