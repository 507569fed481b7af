// Lines that give each residue a label, as predictors of structure, topology and disorder write below the sequence.
#pragma once

// Turns them into spaces, and returns the first, or NULL if `text` has none.
char *labels_remove(char *text);
