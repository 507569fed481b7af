// The command table, and the way from a command line to an exit status.
#include <stdio.h>
#include <string.h>

#include "app/commands.h"
#include "app/console.h"
#include "base/text.h"

#define ATTENDING (WITH(CONTEXT) | WITH(TOP_KEYS) | WITH(TRIM))
#define READING                                                                                                        \
    (WITH(MODEL) | WITH(LAYERS) | WITH(POOL) | WITH(PER_RESIDUE) | WITH(ALPHABET) | WITH(MAX_LENGTH) | WITH(STRICT) |  \
     WITH(QUIET) | ATTENDING | WITH(WINDOW) | WITH(STEP) | WITH(BED) | WITH(STRAND))
#define COMPUTING (WITH(DEVICE) | WITH(PRECISION) | WITH(BATCH_TOKENS) | WITH(THREADS))

static const struct command {
    const char *name, *operands, *summary, *details, *example;
    int fewest, most; // operands
    uint64_t flags;
    enum status (*run)(const struct arguments *, struct error *);
} COMMANDS[] = {
    {"embed", "INPUT...", "embed sequences into a SQLite database",
     "INPUT is FASTA or FASTQ, plain, gzip or bgzip; - is standard input. Running a command again adds only what is\n"
     "missing. An existing database's model, layers and pooling take the place of the defaults.\n",
     "embed proteins.fasta --model esm2-8m", 1, INT_MAX,
     READING | COMPUTING | WITH(OUTPUT) | WITH(SHARD) | WITH(REPLACE) | WITH(JSON), command_embed},
    {"check", "INPUT...", "find problems in the input, and estimate what embed would need",
     "It loads no weights and writes nothing.\n", "check proteins.fasta.gz --per-residue", 1, INT_MAX,
     READING | WITH(THREADS) | WITH(JSON), command_check},
    {"info", "DB", "show a database's model, settings, counts and runs", "", "info proteins.sqlite", 1, 1, WITH(JSON),
     command_info},
    {"score", "WILDTYPE", "score mutations of a protein, or the pseudo-perplexity of several",
     "A score is log p(mutant) - log p(wild type), summed over the substitutions: higher is fitter.\n",
     "score wildtype.fasta --mutations scan.csv --model esm2-150m", 1, 1,
     COMPUTING | ATTENDING | WITH(MODEL) | WITH(ALPHABET) | WITH(MUTATIONS) | WITH(METHOD) | WITH(OFFSET) |
         WITH(MASK_EVERY) | WITH(QUIET),
     command_score},
    {"models", "[fetch MODEL]", "list the models, or download one", "fetch prints the folder that the model is in.\n",
     "models fetch esm2-35m", 0, 2, WITH(JSON) | WITH(QUIET), command_models},
    {"doctor", "", "show devices and libraries, and test each device's arithmetic", "", "doctor", 0, 0, WITH(DEVICE),
     command_doctor},
    {"bench", "attention|model", "time the attention kernel, or a model's shape",
     "Both run on seeded random numbers, and download no weights.\n", "bench attention --head-size 64 --length 8192", 1,
     1,
     COMPUTING | WITH(MODEL) | WITH(HEAD_SIZE) | WITH(HEADS) | WITH(LENGTH) | WITH(KERNELS) | WITH(SOFTMAX) |
         WITH(JSON),
     command_bench},
};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static void print_overview(void) {
    printf("fatseq %s embeds protein and DNA sequences of any length.\n\nUsage: fatseq COMMAND [options]\n\n",
           FATSEQ_VERSION);
    for (int i = 0; i < COMMAND_COUNT; i++)
        printf("  %-9s%s\n", COMMANDS[i].name, COMMANDS[i].summary);
    printf("\nExample: fatseq %s\nfatseq COMMAND --help shows a command's options.\n", COMMANDS[0].example);
}

static void print_help(const struct command *command) {
    printf("fatseq %s: %s\n\nUsage: fatseq %s %s [options]\n%s\nOptions, with [defaults]:\n", command->name,
           command->summary, command->name, command->operands, command->details);
    flags_print_help(command->flags | WITH(HELP));
    printf("\nExample: fatseq %s\n", command->example);
}

static enum status find_command(const char *name, const struct command **command, struct error *error) {
    const char *similar = NULL;
    for (*command = COMMANDS; *command < COMMANDS + COMMAND_COUNT; ++*command) {
        if (!strcmp(name, (*command)->name))
            return STATUS_OK;
        similar = !similar && is_misspelling(name, (*command)->name) ? (*command)->name : similar;
    }
    return similar ? FAIL(error, STATUS_USAGE, "there is no command \"%s\"; did you mean %s?", name, similar)
                   : FAIL(error, STATUS_USAGE, "there is no command \"%s\"; see fatseq --help", name);
}

static void quote_for_shell(char **words, int count, struct text *line) {
    text_printf(line, "fatseq");
    for (int i = 1; i < count; i++) {
        text_add(line, " ", 1);
        text_add_shell_word(line, words[i]);
    }
}

static enum status run(char **words, int count, const char *command_line, struct error *error) {
    if (count < 2)
        return FAIL(error, STATUS_USAGE, "a command is needed, as in: fatseq %s; see fatseq --help",
                    COMMANDS[0].example);
    const bool wants_help = !strcmp(words[1], "help") || !strcmp(words[1], "--help") || !strcmp(words[1], "-h");
    if (!strcmp(words[1], "--version")) {
        printf("fatseq %s\n", FATSEQ_VERSION);
        return STATUS_OK;
    }
    if (wants_help && count == 2) {
        print_overview();
        return STATUS_OK;
    }
    const struct command *command;
    struct arguments arguments = {.command_line = command_line};
    TRY(find_command(words[1 + wants_help], &command, error));
    if (!wants_help)
        TRY(flags_parse(command->name, command->flags | WITH(HELP), words + 2, count - 2, &arguments, error));
    if (wants_help || arguments.values[FLAG_HELP]) {
        print_help(command);
        return STATUS_OK;
    }
    if (arguments.operand_count < command->fewest || arguments.operand_count > command->most)
        return FAIL(error, STATUS_USAGE, "usage: fatseq %s %s; see fatseq %s --help", command->name, command->operands,
                    command->name);
    return command->run(&arguments, error);
}

int main(int count, char **words) {
    struct error error = {0};
    struct text command_line = {0};
    quote_for_shell(words, count, &command_line);
    enum status status = command_line.failed ? FAIL_NO_MEMORY(&error) : run(words, count, command_line.data, &error);
    text_free(&command_line);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_OK)
        status = check_output(&error);
    if (status != STATUS_OK && *error.text)
        say("%s", error.text);
    return status == STATUS_NO_MEMORY ? STATUS_FAILED : (int)status;
}
