"""Sum-product on a binary grid with PGMax. It runs in PGMax's own environment."""

import json
import sys
import time

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

unary, right, down = np.load(sys.argv[1]).values()
h, w, _ = unary.shape

start = time.perf_counter()
pixels = vgroup.NDVarArray(num_states=2, shape=(h, w))
graph = fgraph.FactorGraph(variable_groups=pixels)
pairs = [[pixels[y, x], pixels[y, x + 1]] for y in range(h) for x in range(w - 1)]
pairs += [[pixels[y, x], pixels[y + 1, x]] for y in range(h - 1) for x in range(w)]
tables = np.concatenate([right.ravel(), down.ravel()])[:, None, None] * (np.eye(2) - 1)
graph.add_factors(fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=tables))
bp = infer.build_inferer(graph.bp_state, backend="bp")
arrays = bp.init(evidence_updates={pixels: unary})
construction = time.perf_counter() - start

run_sweeps = jax.jit(lambda state: bp.run(state, num_iters=50, damping=0.3, temperature=1.0))
times = []
for _ in range(3):  # the first one compiles
    start = time.perf_counter()
    state = jax.block_until_ready(run_sweeps(arrays))
    times.append(time.perf_counter() - start)
for _ in range(int(sys.argv[3])):
    state = run_sweeps(state)
np.save(sys.argv[2], infer.get_marginals(bp.get_beliefs(state))[pixels])
print(json.dumps({"construction": construction, "sweeps": min(times)}))
