// Remarks follow each other in one text, each on a line.
#include "io/text/remarks.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "io/text/stream.h"

void remarks_add(struct text *remarks, const char *path, int64_t line, const char *format, ...) {
    char remark[512] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(remark, sizeof remark, format, arguments); // a long one is cut
    va_end(arguments);
    for (char *at = remark; (at = strchr(at, '\n'));)
        *at = ' ';
    if (remarks)
        text_printf(remarks, "%s%s: %s\n", input_name(path), line ? phrase_format(":%lld", (long long)line).text : "",
                    remark);
}

void remarks_tell(const char *remarks, void (*note)(const char *format, ...) __attribute__((format(printf, 1, 2)))) {
    for (const char *end; remarks && (end = strchr(remarks, '\n')); remarks = end + 1)
        note("%.*s", (int)(end - remarks), remarks);
}
