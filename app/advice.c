// What to do on the command line about a cause that a lower layer has found.
#include "app/advice.h"

#include <stdio.h>
#include <string.h>

#include "app/flags.h"

static const char *const ADVICES[][2] = {
    {"«other file»", "; choose another file with -o"},
    {"«or other file»", ", or choose another file with -o"},
    {"«other name»", "; choose another name with -o"},
    {"«or other name»", ", or choose another name with -o"},
    {"«name output»", " -o OUT.sqlite"},
    {"«other place»", "; choose another place with -o"},
    {"«stored model»", "; drop --model, or choose another file with -o"},
    {"«reuse»", ", and name this one with --reuse to compute only its long records again"},
    {"«smaller model»", "; choose a smaller model with --model"},
    {"«other model»", "; name another with --model"},
    {"«or cpu»", ", or use --device cpu"},
    {"«cpu»", "; --device cpu runs without a GPU"},
    {"«mixed»", "; use --precision mixed"},
    {"«replace»", "; pass --replace to keep only this command's inputs (known sequences are not computed again)"},
    {"«garbled»", ", and pass --replace, since earlier records may be garbled"},
    {"«cut up»", "; cut it up with --window"},
    {"«or longer»", ", or raise --max-length"},
    {"«keep within»", "; --window keeps within it"},
    {"«embed rows»", "; embed into a new file with --per-residue"},
    {"«rows or mean»", "; pass --per-residue for its rows, or --mean for their mean"},
    {"«or incomplete»", ", or pass --allow-incomplete"},
    {"«or that shard»", ", or pass that to --shard"},
    {"«other scheduler»", "; on another scheduler, use fatseq embed --shard and fatseq merge"},
    {"«merge options»", "; give its options with --merge-sbatch"},
};

static void replace(char *message, size_t size, const char *mark, const char *with) {
    char rest[2048];
    for (char *at = message; (at = strstr(at, mark));) {
        (void)snprintf(rest, sizeof rest, "%s", at + strlen(mark));
        (void)snprintf(at, size - (at - message), "%s%s", with, rest);
    }
}

void advise(char *message, size_t size) {
    for (size_t i = 0; i < sizeof ADVICES / sizeof *ADVICES; i++)
        replace(message, size, ADVICES[i][0], ADVICES[i][1]);
    for (enum flag flag = 0; flag < FLAG_COUNT && strstr(message, "‹"); flag++) {
        const char *name = flag_describe(flag).name;
        replace(message, size, phrase_format("‹%s›", name).text, phrase_format("--%s", name).text);
    }
}
