// The language-model head, on the host: from rows of the last layer to the log-probabilities of the tokens.
#pragma once

#include "model/model.h"

struct language_head;

enum status head_open(struct model *model, struct language_head **opened, struct error *error);

// Gives a number for each token of the vocabulary, which last until the next call.
const float *head_apply(struct language_head *head, const float *row);

void head_close(struct language_head *head);
