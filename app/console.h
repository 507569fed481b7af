// Messages and progress on standard error, and the signals that ask for a stop.
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/observer.h"
#include "base/text.h"

// Prints "fatseq: " and one line.
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Catches INT, TERM and USR1 from now on. A quiet observer shows neither notes nor progress.
enum status console_observer(bool quiet, const struct observer **observer, struct error *error);

// One that catches no signals, for a command that has nothing to tidy up.
const struct observer *console_listener(void);

// Replaces control characters in place, so that text from a file cannot steer the terminal or break a line.
char *make_printable(char *text);

// Fails once a write to standard output has.
enum status check_output(struct error *error);

// Prints text to standard output, and empties it.
enum status print_text(struct text *text, struct error *error);

// Prints a value to standard output, and frees it. NULL is taken for a lack of memory.
enum status print_json(json_t *value, struct error *error);

// Gives a program that asked for JSON an object to read, unless something has been printed for it.
void print_json_failure(int status, const char *cause);
