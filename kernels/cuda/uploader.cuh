// Copies large tensors to the GPU. The driver moves pageable memory with one thread, at a fraction of the bus's speed,
// so here several threads fill one pinned buffer while another is on its way.
#pragma once

#include <algorithm>
#include <cstring>
#include <omp.h>

#include "kernels/cuda/check.cuh"

namespace fatseq {

class Uploader {
public:
    Uploader() = default;
    Uploader(const Uploader &) = delete;

    ~Uploader() { // these fail only after a fault, which has been reported
        for (Pinned &buffer : buffers) {
            if (buffer.data)
                (void)cudaFreeHost(buffer.data);
            if (buffer.sent)
                (void)cudaEventDestroy(buffer.sent);
        }
    }

    // `from` is not needed once this returns.
    cudaError_t copy(char *to, const void *from, size_t bytes, cudaStream_t stream) {
        if (bytes <= SMALL)
            return cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream);
        for (size_t at = 0; at < bytes; at += PIECE, turn ^= 1) {
            Pinned &buffer = buffers[turn];
            const size_t size = std::min(PIECE, bytes - at);
            if (!buffer.data)
                CUDA_TRY(cudaMallocHost(&buffer.data, PIECE));
            CUDA_TRY(buffer.sent ? cudaEventSynchronize(buffer.sent)
                                 : cudaEventCreateWithFlags(&buffer.sent, cudaEventDisableTiming));
            fill(buffer.data, static_cast<const char *>(from) + at, size);
            CUDA_TRY(cudaMemcpyAsync(to + at, buffer.data, size, cudaMemcpyHostToDevice, stream));
            CUDA_TRY(cudaEventRecord(buffer.sent, stream));
        }
        return cudaSuccess;
    }

private:
    static constexpr int MOST_THREADS = 8;
    static constexpr size_t SMALL = 2 << 20, SHARE = 1 << 18, PIECE = 8 << 20;

    struct Pinned {
        char *data = nullptr;
        cudaEvent_t sent = nullptr;
    } buffers[2];
    int turn = 0;

    static void fill(char *to, const char *from, size_t size) {
#pragma omp parallel for num_threads(std::min(MOST_THREADS, omp_get_max_threads()))
        for (size_t at = 0; at < size; at += SHARE)
            memcpy(to + at, from + at, std::min(SHARE, size - at));
    }
};

} // namespace fatseq
