// Formats error messages.
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, enum status status, const char *format, ...) {
    char text[sizeof error->text] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments); // a message that is too long is cut
    va_end(arguments);
    memcpy(error->text, text, sizeof text);
    error->status = status;
}
