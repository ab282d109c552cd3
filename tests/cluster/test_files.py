"""What holds for both cluster files, checked without starting a node."""

import subprocess

import pytest
import yaml

from .shipped import AWS, BIN, CHECKOUT, OFFLINE, ON_PREM, examples, filled_in

PLACEHOLDERS = [(path, name) for path in (AWS, ON_PREM) for name in examples(path)]


def loaded(path):
    return yaml.safe_load(filled_in(path, **examples(path)))


@pytest.mark.slow
@pytest.mark.parametrize(("path", "left"), PLACEHOLDERS, ids=[name for _, name in PLACEHOLDERS])
def test_ray_up_shows_the_value_that_was_left_unchanged(path, left, tmp_path):
    text = filled_in(path, **{name: value for name, value in examples(path).items() if name != left})
    # Checked first, so that `ray up` is never handed a file that it could act on.
    with pytest.raises(yaml.YAMLError):
        yaml.safe_load(text)
    (tmp_path / path.name).write_text(text)
    result = subprocess.run(
        [BIN / "ray", "up", tmp_path / path.name],
        env=OFFLINE | {"HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode != 0
    shown = result.stderr.strip().splitlines()[-2]
    assert f"{left}:" in shown
    assert "!CHANGE_ME" in shown


def test_both_files_ship_the_same_parts_of_the_checkout():
    mounts = loaded(AWS)["file_mounts"]
    assert loaded(ON_PREM)["file_mounts"] == mounts
    assert [part for part in mounts.values() if not (CHECKOUT / part).exists()] == []
