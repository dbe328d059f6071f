import pytest

import gpurange as gr
from gpurange.cli.demo_steps import hoffman_trials
from gpurange.synthetic import examples


@pytest.mark.parametrize("config", [gr.Config.hoffman(), None], ids=["hoffman", "default"])
def test_the_rules_name_every_part_and_reject_the_stranger(config, capsys):
    *parts, stranger = hoffman_trials(config=config)
    assert [[found.name for found in trial.detections] for trial in parts] == [[name] for name in examples.PARTS]
    assert [found.name for found in stranger.detections] == [None]
    assert all(trial.correct for trial in (*parts, stranger))
    assert not stranger._replace(known=True).correct
    assert not stranger.known
    assert stranger.detections[0].reason
    assert not capsys.readouterr().out
