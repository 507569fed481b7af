// The program's output goes to files in memory, so there is no pipe to keep drained.
#include "io/slurm/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void words_add(struct words *words, const char *format, ...) {
    char *word = NULL;
    va_list arguments;
    va_start(arguments, format);
    const bool formatted = vasprintf(&word, format, arguments) >= 0;
    va_end(arguments);
    char **place = formatted ? ARRAY_ADD(&words->list) : NULL;
    words->failed |= !place;
    if (place)
        *place = word;
    else if (formatted)
        free(word);
}

void words_add_all(struct words *words, const struct words *more) {
    words->failed |= more->failed;
    for (size_t i = 0; i < more->list.count; i++)
        words_add(words, "%s", more->list.items[i]);
}

void words_free(struct words *words) {
    for (size_t i = 0; i < words->list.count; i++)
        free(words->list.items[i]);
    free(words->list.items);
    *words = (struct words){0};
}

void text_add_words(struct text *text, const struct words *words) {
    text->failed |= words->failed;
    for (size_t i = 0; i < words->list.count; i++) {
        text_add(text, " ", 1);
        text_add_shell_word(text, words->list.items[i]);
    }
}

static void read_back(int descriptor, struct text *text) {
    char block[4096];
    text->length = 0;
    text_add(text, "", 0);
    for (ssize_t count; !text->failed && (count = pread(descriptor, block, sizeof block, (off_t)text->length));) {
        text->failed = count < 0;
        text_add(text, block, count < 0 ? 0 : count);
    }
}

// Gives an errno value, or 0.
static int spawn_and_wait(char **words, char **variables, const int outputs[2], int *status) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all;
    pid_t child = 0;
    if (sigfillset(&all) || posix_spawn_file_actions_init(&files))
        return ENOMEM;
    int cause = posix_spawnattr_init(&attributes);
    if (!cause) {
        const bool ready = !posix_spawnattr_setsigdefault(&attributes, &all) &&
                           !posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF) &&
                           !posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0) &&
                           !posix_spawn_file_actions_adddup2(&files, outputs[0], 1) &&
                           !posix_spawn_file_actions_adddup2(&files, outputs[1], 2);
        cause = ready ? posix_spawnp(&child, words[0], &files, &attributes, words, variables) : ENOMEM;
        (void)posix_spawnattr_destroy(&attributes); // cannot fail, like the next
    }
    (void)posix_spawn_file_actions_destroy(&files);
    while (!cause && waitpid(child, status, 0) < 0)
        cause = errno == EINTR ? 0 : errno;
    return cause;
}

static enum status run(struct words *words, struct words *variables, const int outputs[2], struct text *output,
                       struct error *error) {
    if (words->failed || variables->failed || !ARRAY_ADD(&words->list) ||
        !ARRAY_ADD(&variables->list)) // the NULLs that end them
        return FAIL_NO_MEMORY(error);
    int status = 0;
    const char *program = words->list.items[0];
    const int cause = outputs[0] < 0 || outputs[1] < 0
                          ? errno
                          : spawn_and_wait(words->list.items, variables->list.items, outputs, &status);
    if (cause)
        return FAIL(error, STATUS_FAILED, "cannot run %s: %s", program,
                    cause == ENOENT ? "it is not on the PATH" : strerror(cause));
    if (output)
        read_back(outputs[0], output);
    if (status == 0)
        return output && output->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
    struct text said = {0};
    read_back(outputs[1], &said);
    while (said.length && said.data[said.length - 1] == '\n')
        said.data[--said.length] = 0;
    for (size_t i = 0; i < said.length; i++)
        said.data[i] = said.data[i] == '\n' ? ' ' : said.data[i];
    error_format(error, STATUS_FAILED, "%s refused: %.700s", program, said.length ? said.data : "it gave no reason");
    text_free(&said);
    return STATUS_FAILED;
}

enum status process_run(struct words *words, const char *const *hidden, struct text *output, struct error *error) {
    struct words variables = {0};
    for (char **variable = environ; *variable; variable++) {
        const char *const *prefix = hidden;
        while (*prefix && strncmp(*variable, *prefix, strlen(*prefix)) != 0)
            prefix++;
        if (!*prefix)
            words_add(&variables, "%s", *variable);
    }
    const int outputs[2] = {memfd_create("stdout", MFD_CLOEXEC), memfd_create("stderr", MFD_CLOEXEC)};
    const enum status status = run(words, &variables, outputs, output, error);
    for (int i = 0; i < 2; i++)
        (void)close(outputs[i]); // only read, if it was made at all
    words_free(&variables);
    words_free(words);
    return status;
}
