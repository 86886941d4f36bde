"""Kernels that reduce along or across the rows of a matrix."""

import numpy as np

from minirnn.backend import Array, xp
from minirnn.compiler.cuda.launch import THREADS, kernel
from minirnn.compiler.cuda.products import dot
from minirnn.compiler.cuda.reduction import ACROSS_BLOCK

SOFTMAX_LOSS = (
    ACROSS_BLOCK
    + """\
extern "C" __global__ void softmax_loss(real* z, const real* bias, const int64* targets,
    const double* weights, double* losses, int V) {
  const int i = blockIdx.x, first = threadIdx.x, stride = blockDim.x, target = targets[i];
  const real weight = weights[i];
  real* row = z + (int64)i * V;
  real top = -INF, total = 0;
  for (int j = first; j < V; j += stride) top = maximum(top, row[j] + bias[j]);
  top = block_max(top);
  for (int j = first; j < V; j += stride) total += exp(row[j] + bias[j] - top);
  total = block_sum(total);
  for (int j = first; j < V; j += stride) {
    const real shifted = row[j] + bias[j] - top;
    if (j == target) losses[i] = weights[i] != 0 ? log(total) - shifted : 0;
    row[j] = weight != 0 ? weight * (exp(shifted) / total - real(j == target)) : 0;
  }
}
"""
)


def softmax_loss(
    x: Array, W: Array, b: Array, targets: Array, weights: Array
) -> tuple[Array, Array]:
    z, losses = x.copy() if W is None else dot(x, W), xp.empty(len(x), np.float64)
    threads = 32 if len(b) <= 512 else THREADS
    kernel(SOFTMAX_LOSS, z.dtype)(len(x), threads, z, b, targets, weights, losses, len(b))
    return losses, z


def sum_rows(x: Array, ids: Array = None, count: int = 1) -> Array:
    """Row k of the result (count, N) is the sum of the rows of x whose id is k, or else of all."""
    if ids is None:
        return x.sum(0, keepdims=True)
    # A product with ones and zeros adds in a fixed order. Atomic adds would differ from run to run.
    sums, most = xp.empty((count, x.shape[1]), x.dtype), max(1, 2**24 // max(1, len(ids)))
    for first in range(0, count, most):
        chosen = xp.arange(first, min(first + most, count))[:, None] == ids
        chosen.astype(x.dtype).dot(x, sums[first : first + most])
    return sums
