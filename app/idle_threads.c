// Makes OpenMP's threads sleep when they have no work. By default they spin, and where runs share cores a spinning
// thread takes the turn of the one that it is waiting for.
//
// The only control is a variable, which GCC's library reads as it is loaded. The environment cannot grow before then,
// so the setting borrows the place of a variable that no library needs at that time.
#include <stdlib.h>
#include <string.h>

#define NAME "OMP_WAIT_POLICY"
#define VALUE "passive"

static char **borrowed, *owner;

static char **place_of(char **variables, const char *start) {
    while (*variables && strncmp(*variables, start, strlen(start)) != 0)
        variables++;
    return *variables ? variables : NULL;
}

static void borrow_a_place(int count, char **words, char **variables) {
    static const char *const lenders[] = {"_=", "SHLVL=", "PWD=", "PATH="};
    (void)count, (void)words;
    if (place_of(variables, NAME "="))
        return;
    for (size_t i = 0; !borrowed && i < sizeof lenders / sizeof *lenders; i++)
        borrowed = place_of(variables, lenders[i]);
    if (borrowed) {
        owner = *borrowed;
        *borrowed = NAME "=" VALUE;
    }
}

// This runs before any library is initialised.
typedef void start_function(int count, char **words, char **variables);
__attribute__((used, section(".preinit_array"))) static start_function *const AT_START = borrow_a_place;

// This runs after them, and before main. One of them may have copied the environment. LLVM's library reads it later.
__attribute__((constructor)) static void give_the_place_back(void) {
    if (borrowed) {
        *borrowed = owner;
        (void)putenv(owner); // neither can fail but for lack of memory, which main will soon report
    }
    (void)setenv(NAME, VALUE, 0);
}
