// GPU memory that frees itself, and a count of how much is held.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/cuda/check.cuh"

namespace fatseq {

struct MemoryAccount {
    size_t held = 0, peak = 0;
    size_t limit = SIZE_MAX; // lets tests stand in a small card
};

// One allocation that grows on demand. Growing loses the contents.
class Buffer {
public:
    explicit Buffer(MemoryAccount &account) : account(account) {}
    Buffer(Buffer &&other) noexcept : account(other.account), data(other.data), size(other.size) {
        other.data = nullptr, other.size = 0;
    }
    ~Buffer() { release(); }

    cudaError_t reserve(size_t bytes) {
        if (bytes <= size)
            return cudaSuccess;
        release();
        if (bytes > account.limit - account.held)
            return cudaErrorMemoryAllocation;
        CUDA_TRY(cudaMalloc(&data, bytes));
        size = bytes;
        account.held += bytes;
        account.peak = std::max(account.peak, account.held);
        return cudaSuccess;
    }

    void release() {
        if (data)
            (void)cudaFree(data); // it fails only after a fault, which the next call reports
        account.held -= size;
        data = nullptr, size = 0;
    }

    char *bytes() const { return static_cast<char *>(data); }
    size_t capacity() const { return size; }

private:
    MemoryAccount &account;
    void *data = nullptr;
    size_t size = 0;
};

constexpr size_t aligned(size_t bytes) {
    return (bytes + 1023) / 1024 * 1024;
}

// Hands out pieces of a few large allocations, which last as long as it does.
class Arena {
public:
    explicit Arena(MemoryAccount &account) : account(account) {}

    template <class T> cudaError_t take(T **piece, size_t bytes) {
        bytes = aligned(bytes);
        if (blocks.empty() || used + bytes > blocks.back().capacity()) {
            const size_t usual = std::min<size_t>(size_t(8) << (20 + std::min<size_t>(blocks.size(), 8)), 128 << 20);
            blocks.emplace_back(account);
            used = 0;
            CUDA_TRY(blocks.back().reserve(std::max(bytes, usual)));
        }
        *piece = reinterpret_cast<T *>(blocks.back().bytes() + used);
        used += bytes;
        return cudaSuccess;
    }

private:
    MemoryAccount &account;
    std::vector<Buffer> blocks;
    size_t used = 0;
};

} // namespace fatseq
