import click
import pytest

from holdfair.cli import main


@pytest.mark.parametrize("name", main.commands)
def test_every_flag_that_takes_one_value_refuses_a_second(cli, name):
    for flag in main.commands[name].params:
        if isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
            said = cli(name, flag.opts[0], "1", f"{flag.opts[0]}=2", status=2).stderr
            assert f"{flag.opts[0]} takes one value, and has 2" in said
