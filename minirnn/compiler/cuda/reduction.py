"""CUDA text that combines one number from each thread of a block, always in the same order."""

# The block's size must be a power of two, and at most 256. Every thread gets the result.
ACROSS_BLOCK = """\
template <typename Number, typename Combine>
__device__ Number across_block(Number own, Combine combine) {
  __shared__ Number all[256];
  all[threadIdx.x] = own;
  for (int gap = blockDim.x / 2; gap > 0; gap /= 2) {
    __syncthreads();
    if (threadIdx.x < gap) all[threadIdx.x] = combine(all[threadIdx.x], all[threadIdx.x + gap]);
  }
  __syncthreads();
  const Number result = all[0];
  __syncthreads();  // all have read it, before the next call writes there
  return result;
}

template <typename Number>
__device__ Number block_sum(Number own) {
  return across_block(own, [](Number a, Number b) { return a + b; });
}

template <typename Number>
__device__ Number block_max(Number own) {
  return across_block(own, [](Number a, Number b) { return maximum(a, b); });
}

"""
