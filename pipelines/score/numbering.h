// Checks that mutations fit the wild type, and finds the offset that was meant if they do not.
#pragma once

#include "io/table/mutations.h"

// The error names the first mutation that is wrong, under the likeliest offset.
enum status numbering_check(const struct mutation_list *list, struct error *error);
