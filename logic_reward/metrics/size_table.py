"""The table of tree size against held-out loss, for a fit to demonstrations."""

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.rules.evaluate import compute_activations
from logic_reward.rules.rule import Rule
from logic_reward.rules.sizes import Evidence, SizeRow, SizeTable
from logic_reward.rules.tree import Tree
from logic_reward.selection.cross_validation import Selection
from logic_reward.selection.stability import compute_stability


def build_size_table(selection: Selection, selected: Tree) -> SizeTable:
    """Return the search's best tree of each size, with `selected` in the row of its size."""
    evaluator = selection.evaluator
    by_size = {size: evaluator.arrange_tree(tree) for size, tree in selection.path.items()}
    trees = [tree for _, tree in sorted((by_size | {len(selected): selected}).items())]
    stability = compute_stability(selection, [rule for tree in trees for rule in tree.rules])
    evidence = {
        rule: Evidence(*compute_precision_and_recall(rule, evaluator.decision_choice_sets), value)
        for rule, value in stability.items()
    }
    held_out = evaluator.dataset.folds.is_held_out.nonzero()[0]
    losses: list[float | None] = [None] * len(trees)
    if len(held_out):
        losses = [float(row.mean()) for row in evaluator.compute_tree_losses(trees, held_out)]
    rows = (
        SizeRow(tree, loss, tuple(evidence[rule] for rule in tree.rules))
        for tree, loss in zip(trees, losses, strict=True)
    )
    return SizeTable(tuple(rows), len(selected))


def compute_precision_and_recall(rule: Rule, choice_sets: ChoiceSets) -> tuple[float, float]:
    """A step with one legal action is no choice, and is not counted."""
    is_active, is_choice = (
        compute_activations([rule], choice_sets.patterns)[:, 0] != 0,
        choice_sets.action_counts > 1,
    )
    followed = (is_active[choice_sets.chosen] & is_choice).sum()
    applicable = ((choice_sets.pattern_counts @ is_active > 0) & is_choice).sum()
    same_schema = (
        choice_sets.patterns.mask_action(rule.action)[choice_sets.chosen] & is_choice
    ).sum()
    return float(followed / max(applicable, 1)), float(followed / max(same_schema, 1))
