"""Learn rules from a log of decisions, score them on other episodes, and write a report."""

import logic_reward
from logic_reward.data.example import example_log

log = example_log()  # simulated ICU stays; or any DataFrame, CSV, Parquet or Excel file
model = logic_reward.fit(log, episode="stay", time="hour", action="treatment")
print(*model.rules.rules, sep="\n")

new_log = example_log(stays=50, seed=1)
print(model.assess(new_log))
print(new_log.join(model.predict_proba(new_log).round(2)).head().to_string())

model.save("runs/treatments", overwrite=True)
model.report("runs/treatments/report.html", new_log, overwrite=True)
