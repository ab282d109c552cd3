"""No option keeps the last of two values in silence."""

import click
import pytest

from compalign_ray.cli import main
from tests.support import invoke


def options_of(group, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from options_of(command, (*path, name))
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple:
                yield (*path, name), option


def test_every_option_of_one_value_is_refused_when_it_is_given_twice():
    checked = 0
    for path, option in options_of(main):
        name = option.opts[0]
        if option.secondary_opts or not option.is_flag:
            more = ["3"] * (option.nargs - 1)
            twice = [name, "1", *more, "x", f"{name}=2", *more]
            words = [name, *option.secondary_opts] if option.is_flag else twice
            assert "is given 2 times, and it takes one value" in invoke(*path, *words, code=2).stderr
            checked += 1
    assert checked > 30


@pytest.mark.parametrize("words", [["--json", "--json"], ["--set", "seed=1", "--set", "seed=2"], ["--set", "--set"]])
def test_a_flag_or_a_list_may_be_repeated(words):
    assert "times" not in invoke("plan", "no-such-space", *words, code=2).stderr
