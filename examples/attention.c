// Calls the attention library on two packed sequences.
//
//     nvcc attention.c -lfatseq_attention -o attention && ./attention
#include <cuda_runtime_api.h>
#include <fatseq_attention.h>
#include <stdio.h>

enum { HEADS = 4, SIZE = 32, FIRST = 100, SECOND = 900, TOKENS = FIRST + SECOND, ELEMENTS = TOKENS * HEADS * SIZE };
enum { Q, K, V, OUT, TENSORS };
enum { BF16_ONE = 0x3f80, BF16_TWO = 0x4000, FP16_ONE = 0x3c00, FP16_TWO = 0x4000 };

// Q and K are zero, so each query gets the mean of its own sequence's values: 1 in the first, and 2 in the second.
static uint16_t host[TENSORS][ELEMENTS];

// Returns the cause of a failure, or NULL.
static const char *attend(fatseq_attention *attention, uint16_t *device) {
    const int32_t lengths[] = {FIRST, SECOND};
    fatseq_attention_tensor tensors[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        tensors[i] = (fatseq_attention_tensor){device + i * ELEMENTS, (int64_t)HEADS * SIZE, SIZE};
    for (int i = 0; i < ELEMENTS; i++)
        host[V][i] = i < FIRST * HEADS * SIZE ? BF16_ONE : BF16_TWO;

    if (cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice))
        return cudaGetErrorString(cudaGetLastError());
    if (fatseq_attention_plan(attention, lengths, 2, NULL) ||
        fatseq_attention_run(attention, &tensors[Q], &tensors[K], &tensors[V], &tensors[OUT], 0.25F, NULL))
        return fatseq_attention_last_error();
    if (cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost))
        return cudaGetErrorString(cudaGetLastError());
    return host[OUT][0] == FP16_ONE && host[OUT][ELEMENTS - 1] == FP16_TWO ? NULL : "the means are wrong";
}

int main(void) {
    fatseq_attention *attention = NULL;
    void *device = NULL;
    const char *failure = fatseq_attention_create(&attention, HEADS, SIZE, NULL, NULL) ? fatseq_attention_last_error()
                          : cudaMalloc(&device, sizeof host) ? cudaGetErrorString(cudaGetLastError())
                                                             : attend(attention, device);
    printf("%s\n", failure ? failure : "each sequence got the mean of its own values");
    fatseq_attention_destroy(attention);
    return cudaFree(device) || failure;
}
