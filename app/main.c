// The way from a command line to an exit status.
#include <stdio.h>

#include "app/advice.h"
#include "app/bus_error.h"
#include "app/console.h"
#include "app/table.h"

static bool asks_for_help(const char *word) {
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

static bool is_group(const char *word) {
    for (int i = 0; i < COMMAND_COUNT; i++) {
        if (!strncmp(COMMANDS[i].name, word, strlen(word)) && COMMANDS[i].name[strlen(word)] == ' ')
            return true;
    }
    return false;
}

static enum status find_command(const char *name, const struct command **command, struct error *error) {
    struct phrase similar = {""};
    for (*command = COMMANDS; *command < COMMANDS + COMMAND_COUNT; ++*command) {
        const char *own = (*command)->name, *verb = strchr(own, ' ');
        const struct phrase group = phrase_format("%.*s", (int)strcspn(own, " "), own);
        if (!strcmp(name, own))
            return STATUS_OK;
        if (!*similar.text && (is_misspelling(name, own) || (verb && !strcmp(name, verb + 1))))
            similar = phrase_format("%s", own);
        else if (!*similar.text && is_misspelling(name, group.text))
            similar = group;
    }
    return *similar.text ? FAIL(error, STATUS_USAGE, "there is no command \"%s\"; did you mean %s?", name, similar.text)
                         : FAIL(error, STATUS_USAGE, "there is no command \"%s\"; see fatseq --help", name);
}

static enum status run(char **words, int count, const char *command_line, struct error *error) {
    if (count < 1)
        return FAIL(error, STATUS_USAGE, "a command is needed, as in: fatseq %s; see fatseq --help",
                    COMMANDS[0].example);
    if (!strcmp(words[0], "--version") || !strcmp(words[0], "version")) {
        printf("fatseq %s\n", FATSEQ_VERSION);
        return STATUS_OK;
    }
    const bool wants_help = asks_for_help(words[0]);
    words += wants_help, count -= wants_help;
    const bool grouped = count && is_group(words[0]);
    if (!count || (grouped && (count == 1 ? wants_help : asks_for_help(words[1])))) {
        print_overview(count ? words[0] : "");
        return STATUS_OK;
    }
    if (grouped && count == 1)
        return FAIL(error, STATUS_USAGE, "%s needs a second word; see fatseq %s --help", words[0], words[0]);

    const struct command *command;
    struct arguments arguments = {.command_line = command_line};
    TRY(find_command(grouped ? phrase_format("%s %s", words[0], words[1]).text : words[0], &command, error));
    if (!wants_help)
        TRY(flags_parse(command->name, command->flags | WITH(HELP), words + 1 + grouped, count - 1 - grouped,
                        &arguments, error));
    if (wants_help || arguments.values[FLAG_HELP]) {
        print_help(command);
        return STATUS_OK;
    }
    if (arguments.operand_count < command->fewest || arguments.operand_count > command->most)
        return FAIL(error, STATUS_USAGE, "usage: fatseq %s %s; see fatseq %s --help", command->name, command->operands,
                    command->name);
    return command->run(&arguments, error);
}

// The words are looked at directly, since a refusal may come before they have been parsed.
static bool asks_for_json(char *const *words, int count) {
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        if (!strcmp(words[i], "--json") || !strcmp(words[i], "--format=json") ||
            (i && !strcmp(words[i - 1], "--format") && !strcmp(words[i], "json")))
            return true;
    }
    return false;
}

int main(int count, char **words) {
    struct error error = {0};
    struct text command_line = {0};
    const bool wants_json = asks_for_json(words + 1, count - 1);
    catch_bus_errors();
    text_printf(&command_line, "fatseq");
    text_add_words(&command_line, &(struct words){.list = {words + 1, count > 0 ? count - 1 : 0, 0}});
    enum status status =
        command_line.failed ? FAIL_NO_MEMORY(&error) : run(words + 1, count - 1, command_line.data, &error);
    text_free(&command_line);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_OK)
        status = check_output(&error);
    advise(error.text, sizeof error.text);
    if (status != STATUS_OK && *error.text)
        say("%s", error.text);
    status = status == STATUS_NO_MEMORY ? STATUS_FAILED : status;
    if (status != STATUS_OK && wants_json)
        print_json_failure(status, error.text);
    return (int)status;
}
