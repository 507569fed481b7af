// Turns the marks that lower layers leave in their messages into flags and advice.
#pragma once

#include <stddef.h>

// Fills in each OPTION and ADVICE, in place. What does not fit in `size` bytes is cut.
void advise(char *message, size_t size);
