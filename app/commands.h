// The subcommands. Each is in a file of its own, and main.c has the table.
#ifndef FATSEQ_APP_COMMANDS_H
#define FATSEQ_APP_COMMANDS_H

#include "app/flags.h"

// A command that has already told of its failure leaves error->text empty.
enum status command_embed(const struct arguments *arguments, struct error *error);
enum status command_check(const struct arguments *arguments, struct error *error);
enum status command_info(const struct arguments *arguments, struct error *error);
enum status command_score(const struct arguments *arguments, struct error *error);
enum status command_models(const struct arguments *arguments, struct error *error);
enum status command_doctor(const struct arguments *arguments, struct error *error);
enum status command_bench(const struct arguments *arguments, struct error *error);

#endif
