// A row at a time, so that its result depends on nothing else. The head is a small part of a model's work.
#include "model/head.h"

#include <math.h>
#include <stdlib.h>

struct language_head {
    int width, vocabulary;
    float epsilon;
    float *dense, *dense_bias, *norm_weight, *norm_bias, *decoder, *decoder_bias, *hidden, *result;
    float floats[];
};

static float *unpack(const struct tensor *tensor, float **next) {
    float *floats = *next;
    tensor_to_floats(tensor, floats);
    *next += tensor_count(tensor);
    return floats;
}

enum status head_open(struct model *model, struct language_head **opened, struct error *error) {
    struct head_weights weights;
    TRY(model_find_head(model, &weights, error));
    const size_t width = model->description.width, vocabulary = model->description.vocabulary;
    struct language_head *head =
        malloc(sizeof *head + sizeof(float) * (width * (width + vocabulary + 4) + 2 * vocabulary));
    if (!head)
        return FAIL_NO_MEMORY(error);
    float *next = head->floats;
    head->width = (int)width;
    head->vocabulary = (int)vocabulary;
    head->epsilon = weights.norm.epsilon;
    head->dense = unpack(&weights.dense, &next);
    head->dense_bias = unpack(&weights.dense_bias, &next);
    head->norm_weight = unpack(&weights.norm.weight, &next);
    head->norm_bias = unpack(&weights.norm.bias, &next);
    head->decoder = unpack(&weights.decoder, &next);
    head->decoder_bias = unpack(&weights.decoder_bias, &next);
    head->hidden = next;
    head->result = next + width;
    *opened = head;
    return STATUS_OK;
}

static float dot(const float *a, const float *b, int count) {
    float sums[16] = {0}, sum = 0; // widths are multiples of 16
    for (int i = 0; i < count; i += 16) {
        for (int lane = 0; lane < 16; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    }
    for (int lane = 0; lane < 16; lane++)
        sum += sums[lane];
    return sum;
}

const float *head_apply(struct language_head *head, const float *row) {
    const int width = head->width;
    double mean = 0, variance = 0, top = -INFINITY, total = 0;
    for (int i = 0; i < width; i++) {
        const float x = dot(head->dense + (size_t)i * width, row, width) + head->dense_bias[i];
        head->hidden[i] = x * erfcf(-x * (float)M_SQRT1_2) / 2;
        mean += (double)head->hidden[i] / width;
    }
    for (int i = 0; i < width; i++)
        variance += (head->hidden[i] - mean) * (head->hidden[i] - mean) / width;
    for (int i = 0; i < width; i++)
        head->hidden[i] = (float)((head->hidden[i] - mean) / sqrt(variance + head->epsilon)) * head->norm_weight[i] +
                          head->norm_bias[i];

    for (int token = 0; token < head->vocabulary; token++) {
        head->result[token] =
            dot(head->decoder + (size_t)token * width, head->hidden, width) + head->decoder_bias[token];
        top = fmax(top, head->result[token]);
    }
    for (int token = 0; token < head->vocabulary; token++)
        total += exp(head->result[token] - top);
    for (int token = 0; token < head->vocabulary; token++)
        head->result[token] -= (float)(top + log(total));
    return head->result;
}

void head_close(struct language_head *head) {
    free(head);
}
