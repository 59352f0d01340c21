import os

import pytest
from threadpoolctl import threadpool_limits

# Test workers already use every core. A pytest plugin may have loaded NumPy, which then ignores the variable.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
threadpool_limits(1, "blas")
os.environ.setdefault("MPLBACKEND", "Agg")

# These compile PyMC models of their own, run studies or fit hundreds of tables. Together they take as long as all
# the rest, so `make test` leaves them out and `make test-slow` runs them.
SLOW = (
    "test_adaptive.py::test_a_comparison_under_one_population",
    "test_cli.py::test_a_seed_fixes_every_number",
    "test_contract.py::test_any_leading_axes",
    "test_contract.py::test_batched_equals_one_by_one",
    "test_contract.py::test_numeric_type_does_not_matter",
    "test_contract.py::test_only_the_settings_that_it_declares",
    "test_divergence_studies.py::test_a_tiny_study_gives_figures",
    "test_divergence_studies.py::test_two_workers_give_the_same_table",
    "test_docs.py::test_examples_run[own-model.md]",
    "test_docs.py::test_examples_run[studies.md]",
    "test_model_studies.py::test_calibration_fails_for",
    "test_model_studies.py::test_calibration_passes_for_the_real_models",
    "test_model_studies.py::test_regret_is_the_excess_error",
    "test_model_studies.py::test_samplers_find_the_funnel",
    "test_models.py::test_a_user_can_extend_a_model",
    "test_models.py::test_covariates",
    "test_models.py::test_the_flexible_prior_covers_and_beats_the_npmle",
    "test_models.py::test_unit_level_models_give_the_same_posterior",
    "test_paper_studies.py::test_simulated_values_agree_with_exact_ones",
    "test_random_tables.py::test_hard_tables_give_no_crash",
    "test_report.py::test_a_large_table_gives_a_small_page",
    "test_report.py::test_hard_tables_get_every_figure_and_no_nan",
    "test_saved.py::test_a_fit_pickles_before_and_after_use",
    "test_saved.py::test_a_fresh_process_without_the_data_gives_the_same_answers",
    "test_shaped.py::test_sampling_agrees_with_exact",
    "test_summaries.py::test_false_alarms_are_rare",
    "test_surroundings.py::test_a_notebooks_plotting_backend",
    "test_wheel.py::test_the_wheel_runs_beside",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(name in item.nodeid for name in SLOW):
            item.add_marker(pytest.mark.slow)
