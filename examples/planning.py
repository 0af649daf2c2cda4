"""Learn rules from PDDL problems with 4 parcels, and solve one with 200."""

from pathlib import Path

import logic_reward

DELIVERY = Path(__file__).parent / "delivery"

model = logic_reward.fit(DELIVERY / "training")
print(model)

plan = model.solve(DELIVERY / "large.pddl")  # a list of lines, or None if the rules fail
print(f"{len(plan)} steps, starting with {' '.join(plan[:3])}")
