"""Build trees from names that collide with the syntax of rules, clingo, SVG or mathtext."""

from logic_envs import Vocabulary
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.rule import Literal, Rule, list_actions, list_atoms
from logic_reward.rules.tree import Node, Tree

ODD_NAMES = [
    *("angle", "weight", "weight 3", "not ", "per ", "where ", "intercepts", "obs[0]", "-1", "0"),
    *("a, b", "speed (m/s)", "(", ")", "(X)", " <= 0.01", " > 0.01", " != 1", " := ", "←", "└─ "),
    *('"', "\\", "#", "%*", " ", "\t", "\n", "\r", "\0", "$x^$", "<b>&", "größe", "e\u0301", "é"),
    *(" <- ", "|- ", "`- ", "|"),
]


def make_flat_vocabulary(features, actions):
    """Return a vocabulary with a flag, a threshold and a category for each feature."""
    vocabulary = Vocabulary("odd", actions=dict.fromkeys(actions))
    for index, name in enumerate(features):
        for kind, value in (("flag", None), ("above", 0.01), ("equals", 1)):
            predicate = ColumnTest(Column(name, index=index), kind, value).predicate(complete=True)
            if predicate.name not in vocabulary.predicates:
                vocabulary.add_predicate(predicate)
    return vocabulary


def sample_tree(vocabulary, rng):
    """Sample up to 6 rules of up to 3 literals with the `random.Random` `rng`."""
    actions, rules = list_actions(vocabulary), []
    for action in rng.choices(actions, k=rng.randint(1, 6)):
        bound_atoms = [atom for atom in list_atoms(vocabulary) if atom.is_bound_by(action)]
        atoms = rng.sample(bound_atoms, min(len(bound_atoms), rng.randint(0, 3)))
        rules.append(Rule(action, (Literal(atom, rng.random() < 0.5) for atom in atoms)))
    nodes = tuple(Node(rule, rng.uniform(0, 9), rng.random()) for rule in dict.fromkeys(rules))
    return Tree(nodes, tuple((action.name, round(rng.uniform(-2, 2), 2)) for action in actions))
