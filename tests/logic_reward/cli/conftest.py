import pytest

from logic_reward.cli import main


@pytest.fixture
def run(capsys):
    def run_command(*arguments):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run_command
