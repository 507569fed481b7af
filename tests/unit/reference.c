// The float64 twins of the kernels.
#include "tests/unit/reference.h"

#include <math.h>
#include <string.h>

void reference_norm(const struct norm_weights *norm, const float *row, double *out) {
    const float *weight = norm->weight.data, *bias = norm->bias.data;
    const int width = (int)norm->weight.columns;
    double mean = 0, variance = 0;
    for (int i = 0; i < width; i++)
        mean += (double)row[i] / width;
    for (int i = 0; i < width; i++)
        variance += (row[i] - mean) * (row[i] - mean) / width;
    for (int i = 0; i < width; i++)
        out[i] = (row[i] - mean) / sqrt(variance + norm->epsilon) * weight[i] + bias[i];
}

static double output_of(const struct linear_weights *linear, int part, int output, const float *row) {
    const int64_t inputs = linear->weight[part].columns;
    const float *weight = (const float *)linear->weight[part].data + output * inputs;
    double sum = ((const float *)linear->bias[part].data)[output];
    for (int i = 0; i < inputs; i++)
        sum += (double)weight[i] * row[i];
    return sum;
}

void reference_linear(const struct linear_weights *linear, int head_size, const float *row, int position, double *out) {
    const int outputs = (int)linear->weight[0].rows;
    const int plain_part = linear->role == LINEAR_QKV ? 2 : 0;
    for (int i = 0; i < outputs; i++) {
        const double x = output_of(linear, plain_part, i, row);
        out[plain_part * outputs + i] = linear->role == LINEAR_UP ? x * erfc(-x / M_SQRT2) / 2 : x;
    }
    for (int part = 0; part < plain_part; part++) {
        const double scale = part == 0 ? M_LOG2E / sqrt(head_size) : 1;
        for (int i = 0; i < outputs; i += 2) {
            const int pair = i % head_size / 2, first = i - i % head_size + pair;
            const double a = output_of(linear, part, first, row),
                         b = output_of(linear, part, first + head_size / 2, row);
            const double angle = (float)position * linear->frequencies[pair];
            out[part * outputs + i] = scale * (a * cos(angle) - b * sin(angle));
            out[part * outputs + i + 1] = scale * (b * cos(angle) + a * sin(angle));
        }
    }
}

static double score(const float *q, const float *k, int size) {
    double sum = 0;
    for (int i = 0; i < size; i++)
        sum += (double)q[i] * k[i];
    return sum;
}

void reference_attention(const float *qkv, int width, int head_size, int length, int query, double *out) {
    const size_t stride = (size_t)3 * width;
    memset(out, 0, sizeof *out * width);
    for (int head = 0; head < width; head += head_size) {
        const float *q = qkv + query * stride + head, *k = qkv + width + head, *v = k + width;
        double top = -INFINITY, sum = 0;
        for (int key = 0; key < length; key++)
            top = fmax(top, score(q, k + key * stride, head_size));
        for (int key = 0; key < length; key++) {
            const double weight = exp2(score(q, k + key * stride, head_size) - top);
            sum += weight;
            for (int i = 0; i < head_size; i++)
                out[head + i] += weight * v[key * stride + i];
        }
        for (int i = 0; i < head_size; i++)
            out[head + i] /= sum;
    }
}

void distance_add(struct distance *distance, const float *got, const double *expected, int count) {
    for (int i = 0; i < count; i++) {
        distance->differences += (got[i] - expected[i]) * (got[i] - expected[i]);
        distance->expected += expected[i] * expected[i];
    }
}

double distance_of(const struct distance *distance) {
    return sqrt(distance->differences / distance->expected);
}
