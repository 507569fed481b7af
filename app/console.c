// Nothing useful can be done when standard error fails, so writes to it go unchecked. main checks standard output.
#include "app/console.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "app/advice.h"
#include "base/system.h"
#include "io/text/json.h"

#define REDRAW_SECONDS 0.2
#define LOG_SECONDS 30.0 // between lines of progress, where there is no terminal
enum { BAR_WIDTH = 20 };

static atomic_bool stop_signalled;
static bool is_terminal, bar_shown, has_printed;
static double next_progress; // 0 while nothing is under way

static void erase_bar(void) {
    if (bar_shown)
        (void)fputs("\r\033[K", stderr);
    bar_shown = false;
}

char *make_printable(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    return text;
}

void say(const char *format, ...) {
    char line[2048] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    advise(line, sizeof line);
    erase_bar();
    (void)fprintf(stderr, "fatseq: %s\n", make_printable(line));
}

static void draw_bar(double fraction, const char *line) {
    char bar[BAR_WIDTH + 4] = "";
    if (fraction >= 0) {
        const int filled = (int)(fraction * BAR_WIDTH);
        (void)snprintf(bar, sizeof bar, "[%-*.*s] ", BAR_WIDTH, filled, "####################");
    }
    struct winsize size;
    const int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 40 ? size.ws_col : 80;
    (void)fprintf(stderr, "\r%s%.*s\033[K", bar, columns - 1 - (int)strlen(bar), line);
    bar_shown = true;
}

static void show_progress(const struct progress *progress) {
    if (!progress) {
        erase_bar();
        next_progress = 0;
        return;
    }
    const double now = system_seconds(), interval = is_terminal ? REDRAW_SECONDS : LOG_SECONDS;
    if (next_progress == 0)
        next_progress = now + interval / 3;
    if (now < next_progress)
        return;
    next_progress = now + interval;

    const bool known = progress->fraction >= 0;
    const double fraction = progress->fraction > 1 ? 1 : progress->fraction;
    char line[256];
    (void)snprintf(line, sizeof line, "%s%s%s", known ? phrase_format("%d%% ", (int)(100 * fraction)).text : "",
                   known && progress->seconds_left >= 0
                       ? phrase_format("%s left, ", as_duration(progress->seconds_left).text).text
                       : "",
                   progress->detail);
    if (is_terminal)
        draw_bar(fraction, line);
    else
        say("%s", line);
}

static void say_nothing(const char *format, ...) {
    (void)format;
}

static void show_nothing(const struct progress *progress) {
    (void)progress;
}

static bool stop_requested(void) {
    return stop_signalled;
}

static void on_signal(int number) {
    (void)number;
    stop_signalled = true;
}

const struct observer *console_listener(void) {
    static const struct observer talking = {say, say, show_progress, stop_requested};
    return &talking;
}

enum status console_observer(bool quiet, const struct observer **observer, struct error *error) {
    static const struct observer silent = {say_nothing, say, show_nothing, stop_requested};
    const struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, ignore = {.sa_handler = SIG_IGN};
    // A file that may not grow, or a log that has been closed, then makes a write fail and does not kill the run.
    if (sigaction(SIGINT, &stop, NULL) || sigaction(SIGTERM, &stop, NULL) || sigaction(SIGUSR1, &stop, NULL) ||
        sigaction(SIGXFSZ, &ignore, NULL) || sigaction(SIGPIPE, &ignore, NULL))
        return FAIL(error, STATUS_FAILED, "cannot catch signals: %s", strerror(errno));
    is_terminal = isatty(STDERR_FILENO);
    *observer = quiet ? &silent : console_listener();
    return STATUS_OK;
}

enum status check_output(struct error *error) {
    if (!ferror(stdout))
        return STATUS_OK;
    return errno == EPIPE ? FAIL(error, STATUS_FAILED, "%s", "") // a reader that has had enough needs no telling
                          : FAIL(error, STATUS_FAILED, "cannot write to standard output: %s", strerror(errno));
}

enum status print_text(struct text *text, struct error *error) {
    if (text->failed)
        return FAIL_NO_MEMORY(error);
    has_printed |= text->length > 0;
    if (text->length)
        (void)fwrite(text->data, 1, text->length, stdout); // the stream remembers a failure
    text->length = 0;
    return check_output(error);
}

enum status print_json(json_t *value, struct error *error) {
    has_printed = true;
    const bool printed = value && json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0;
    json_decref(value);
    return printed && putchar('\n') != EOF ? STATUS_OK : FAIL(error, STATUS_FAILED, "cannot write the JSON output");
}

void print_json_failure(int status, const char *cause) {
    struct error unimportant; // the status is already that of a failure
    if (!has_printed)
        (void)print_json(json_pack("{si so}", "status", status, "error", json_text(cause)), &unimportant);
}
