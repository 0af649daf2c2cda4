from pathlib import Path

from logic_reward.cli.output import print_result


def rename_predicate(directory: Path, old: str, new: str, /) -> None:
    """Rename an invented predicate or an env's feature in a saved model, and print the rules.

    Args:
        directory: The directory of a saved model.
        old: The current name, such as p1 or obs[0].
        new: The new name. A predicate's has only letters, digits and underscores.
    """
    from logic_reward.api.model import load

    model = load(directory).renamed({old: new})
    model.save(directory, overwrite=True)
    print_result(model)
