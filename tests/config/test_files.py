import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl
from jaxrl import ConfigError, PPOConfig, load_config, presets
from jaxrl.config import AGENTS, as_config, to_yaml, yaml_text
from jaxrl.config.types import SUITES

TEXT = "# A note\nagent: ppo\nenv: X\nlr: 1e-4\ntotal_steps: 1e7\nseed: 010\nenv_kwargs: {g: 1e1}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("agent: ppo", "Agent: PPO").replace("1e7", "10_000_000").encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "c.yaml").write_bytes(data)
    expected = PPOConfig(env="X", lr=0.0001, total_steps=10**7, seed=10, env_kwargs={"g": 10.0})
    assert load_config(tmp_path / "c.yaml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no settings"),
        ("[1]", "map names to values"),
        ("env: X", "agent is missing"),
        ("agent: ppo", "env is missing"),
        (TEXT + "lr: 1", "line 8: 'lr' is given twice"),
        (TEXT + "LR: 1", "lr is given twice"),
        (TEXT + "gamma: high", "gamma should be a valid number"),
        (TEXT + "gamma: !!python/name:math.pi", "line 8"),
        (TEXT + "gamma: [1", "line 8"),
        ("a: &a [*a]", "expands past"),
        pytest.param(BOMB, "expands past", id="bomb"),
        pytest.param("[" * 5000, "nested more than", id="deep"),
        pytest.param("#" * 200_000, "larger than the limit", id="large"),
    ],
)
def test_bad_files_are_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match=rf"c\.yaml.*{message}"):
        load_config(tmp_path / "c.yaml")


def suite_of(preset):
    return SUITES.get(presets.cards()[preset].settings["env"].partition(":")[0])


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=pytest.mark.suites if suite_of(x) else ()) for x in presets.names()],
)
def test_a_preset_resolves_and_survives_saving(tmp_path, name):
    pytest.importorskip(suite_of(name) or "jaxrl")
    config = jaxrl.make_train(jaxrl.preset(name)).config
    (tmp_path / "c.yaml").write_text(to_yaml(config))
    assert load_config(tmp_path / "c.yaml") == config
    if measured := presets.cards()[name].measured:
        assert measured["settings"] == presets.digest(config), "measure it again"


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
VALUES = st.recursive(
    SCALARS | st.sampled_from(["auto", "same", "1e3", 1, 2, 8]),
    lambda x: st.lists(x, max_size=4) | st.dictionaries(st.text(max_size=3), x, max_size=2),
    max_leaves=6,
)


@pytest.mark.parametrize("agent", AGENTS)
@given(data=st.data())
@settings(max_examples=100)
def test_any_settings_give_a_config_or_a_clean_error(agent, data):
    names = st.sampled_from(list(AGENTS[agent].config.fields()))
    chosen = data.draw(st.dictionaries(names, VALUES, min_size=1, max_size=2))
    try:
        config = as_config({"agent": agent, "env": "X"} | chosen).resolve((), "cpu")
    except ConfigError as error:
        assert "\n" not in str(error)
    else:
        assert as_config(yaml_text.parse(to_yaml(config), "text")).agent == agent


@given(st.binary(max_size=30) | st.text("ab1:-[]{}&*!<|>?,#.e \n'\"", max_size=30).map(str.encode))
@settings(max_examples=300)
def test_any_bytes_give_a_value_or_a_clean_error(data):
    try:
        yaml_text.parse(data, "some.yaml")
    except ConfigError as error:
        assert str(error).startswith("some.yaml") and "\n" not in str(error)
