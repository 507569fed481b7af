// The handler of SIGBUS.
#include "app/bus_error.h"

#include <errno.h>
#include <signal.h>

#include "io/checkpoint/mapped_file.h"

static void on_bus_error(int number, siginfo_t *about, void *context) {
    const int saved = errno;
    (void)context;
    if (about->si_code != BUS_ADRERR || !mapped_file_rescue(about->si_addr)) {
        (void)signal(number, SIG_DFL); // neither call can fail for this signal
        (void)raise(number);
    }
    errno = saved;
}

void catch_bus_errors(void) {
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    (void)sigaction(SIGBUS, &action, NULL); // cannot fail for this signal
}
