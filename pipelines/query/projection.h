// Principal components, for a map.
#pragma once

#include "base/error.h"

// Centres `vectors`, which is [count][width], and gives each row's place on the first two components, and the share of
// the variance that each of those explains.
enum status project_on_plane(float *vectors, int count, int width, float (*places)[2], double explained[2],
                             struct error *error);
