"""What a solver is built from: capabilities, results, graph reduction and threads."""

from pgm_gaze.inference.core.penalties import has_penalties, solve_map_with_penalties
from pgm_gaze.inference.core.protocols import Capabilities
from pgm_gaze.inference.core.reduction import Reduction
from pgm_gaze.inference.core.results import (
    KBestResult,
    MapResult,
    MarginalsResult,
    SampleResult,
    Shaped,
    broadcast_per_graph,
    build_map_result,
    build_marginals_result,
    build_sample_result,
    certify_optimality,
    check_feasible,
    describe_graph,
)
from pgm_gaze.inference.core.tasks import solver_task
from pgm_gaze.inference.core.threads import estimate_sweep_work, get_thread_count, run_over_graphs

__all__ = [
    "Capabilities",
    "KBestResult",
    "MapResult",
    "MarginalsResult",
    "Reduction",
    "SampleResult",
    "Shaped",
    "broadcast_per_graph",
    "build_map_result",
    "build_marginals_result",
    "build_sample_result",
    "certify_optimality",
    "check_feasible",
    "describe_graph",
    "estimate_sweep_work",
    "get_thread_count",
    "has_penalties",
    "run_over_graphs",
    "solve_map_with_penalties",
    "solver_task",
]
