// Keeps weights that are cut short during a run from killing the program.
#pragma once

// After this, reading the part of a mapped file that is gone makes its next check fail. Any other SIGBUS still kills.
void catch_bus_errors(void);
