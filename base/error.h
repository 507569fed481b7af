// How a failure travels from where it happens to the one place that prints it.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// The program's exit statuses, and STATUS_NO_MEMORY, which exits as STATUS_FAILED but lets a caller try a smaller job.
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_BAD_INPUT = 3,
    STATUS_STOPPED = 75,
    STATUS_NO_MEMORY = 256,
};

// A function that takes a `struct error *` returns an `enum status`, and fills the error unless that is STATUS_OK.
struct error {
    enum status status;
    char text[1024]; // one line: what went wrong, and where
};

// Only the front end knows which options it has, and how they are spelled. So a message from below it gives the cause,
// names an option as ‹model›, and marks the place for a piece of advice as «smaller model». app/advice.c fills both in.

// The arguments may point into error->text, so a caller can add context to a message.
void error_format(struct error *error, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Fills the error and yields its status. A macro, so that static analysis sees which value comes back.
#define FAIL(error, status, ...) (error_format(error, status, __VA_ARGS__), (status))
#define FAIL_NO_MEMORY(error) FAIL(error, STATUS_NO_MEMORY, "out of memory")

// Returns from the calling function if `call` fails. Only for code that has nothing to release.
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        enum status tried = (call);                                                                                    \
        if (tried != STATUS_OK)                                                                                        \
            return tried;                                                                                              \
    } while (0)

#ifdef __cplusplus
}
#endif
