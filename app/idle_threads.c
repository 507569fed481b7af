// Makes the threads of OpenMP and OpenBLAS sleep when they have no work. By default they spin, and where runs share
// cores a spinning thread takes the turn of the one that it is waiting for.
//
// The only controls are variables, which the libraries read as they are loaded. The environment cannot grow before
// then, so each setting borrows the place of a variable that no library needs at that time.
#include <stdlib.h>
#include <string.h>

enum { LOAN_COUNT = 2 };

static struct loan {
    const char *start;
    char *setting;
    char **place, *owner;
} loans[LOAN_COUNT] = {
    {"OMP_WAIT_POLICY=", .setting = "OMP_WAIT_POLICY=passive"},
    {"OPENBLAS_THREAD_TIMEOUT=", .setting = "OPENBLAS_THREAD_TIMEOUT=4"}, // 2^4 cycles, the least that it takes
};

static char **place_of(char **variables, const char *start) {
    while (*variables && strncmp(*variables, start, strlen(start)) != 0)
        variables++;
    return *variables ? variables : NULL;
}

static void borrow_places(int count, char **words, char **variables) {
    static const char *const lenders[] = {"_=", "SHLVL=", "PWD=", "PATH="};
    (void)count, (void)words;
    for (struct loan *loan = loans; loan < loans + LOAN_COUNT; loan++) {
        if (place_of(variables, loan->start))
            continue;
        for (size_t i = 0; !loan->place && i < sizeof lenders / sizeof *lenders; i++)
            loan->place = place_of(variables, lenders[i]);
        if (loan->place) {
            loan->owner = *loan->place;
            *loan->place = loan->setting;
        }
    }
}

// This runs before any library is initialised.
typedef void start_function(int count, char **words, char **variables);
__attribute__((used, section(".preinit_array"))) static start_function *const AT_START = borrow_places;

// This runs after them, and before main. One of them may have copied the environment. LLVM's OpenMP reads it later.
__attribute__((constructor)) static void give_the_places_back(void) {
    for (struct loan *loan = loans; loan < loans + LOAN_COUNT; loan++) {
        if (loan->place) {
            *loan->place = loan->owner;
            (void)putenv(loan->owner); // neither can fail but for lack of memory, which main will soon report
        }
    }
    (void)setenv("OMP_WAIT_POLICY", "passive", 0);
}
