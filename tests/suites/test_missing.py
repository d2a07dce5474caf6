"""What holds for the other suites without their packages."""

import importlib.util

import pytest

import jaxrl
from jaxrl.config.types import SUITES


@pytest.mark.parametrize("suite", SUITES)
def test_a_missing_package_gives_the_install_command(suite):
    if importlib.util.find_spec(SUITES[suite]):
        pytest.skip("it is installed")
    with pytest.raises(jaxrl.ConfigError, match=rf"pip install '\.\[{suite}\]'"):
        jaxrl.make_train({"agent": "ppo", "env": f"{suite.title()}:anything"})
