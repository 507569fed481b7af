// The three-letter codes of amino acids.
#pragma once

#include <string.h>

// The letter for the code, in any case, that `text` starts with, or 0.
static inline char residue_of_code(const char *text) {
    static const char codes[][4] = {"ALA", "ARG", "ASN", "ASP", "CYS", "GLN", "GLU", "GLY", "HIS",
                                    "ILE", "LEU", "LYS", "MET", "PHE", "PRO", "SER", "THR", "TRP",
                                    "TYR", "VAL", "SEC", "PYL", "ASX", "GLX", "XLE", "XAA", "UNK"};
    if (!text[0] || !text[1])
        return 0;
    const char code[4] = {(char)(text[0] & 0xdf), (char)(text[1] & 0xdf), (char)(text[2] & 0xdf)};
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
        if (!memcmp(codes[i], code, sizeof code))
            return "ARNDCQEGHILKMFPSTWYVUOBZJXX"[i];
    }
    return 0;
}
