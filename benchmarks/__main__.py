from benchmarks import (
    ablations,
    diagnoses,
    drop_in,
    env_speed,
    figure_3,
    generalisation,
    invention,
    logs,
    reward_recovery,
    scale,
    search_ablations,
    stages,
    structure,
    table_1,
    table_2,
)
from benchmarks.features import timing
from benchmarks.runner import Benchmark, run_from_command_line

BENCHMARKS: dict[str, Benchmark] = {
    "generalisation": generalisation.run_generalisation,
    "competitions": generalisation.run_competitions,
    "stock-airl": drop_in.run_stock_airl,
    "trainer-speed": drop_in.run_trainer_speed,
    "cartpole": drop_in.run_cartpole,
    "taxi": drop_in.run_taxi,
    "reward-recovery": reward_recovery.run_reward_recovery,
    "primitives": invention.run_primitives,
    "near-optimal": invention.run_near_optimal,
    "large-instances": invention.run_large_instances,
    "mixtures": structure.run_mixtures,
    "planted": structure.run_planted_experts,
    "planted-variants": structure.run_planted_variants,
    "stages": stages.run_stage_ablations,
    "scale": scale.run_scale,
    "diagnoses": diagnoses.EXPERIMENT,
    "icu-decisions": logs.run_icu_decisions,
    "icu-sepsis": logs.run_icu_sepsis,
    "planted-logs": logs.run_planted_logs,
    "features": timing.EXPERIMENT,
    "table-1": table_1.EXPERIMENT,
    "demonstrations": table_1.SAMPLE_EFFICIENCY_EXPERIMENT,
    "table-2": table_2.EXPERIMENT,
    "search-ablations": search_ablations.EXPERIMENT,
    "ablations": ablations.EXPERIMENT,
    "figure-3": figure_3.EXPERIMENT,
    "env-speed": lambda quick, _: env_speed.run_env_speed(quick),
}

if __name__ == "__main__":
    run_from_command_line(BENCHMARKS)
