/* Opening a driver on first use, so that the library loads without one. */
#ifndef RK_GPU_SYMBOLS_H
#define RK_GPU_SYMBOLS_H

#include <dlfcn.h>
#include <stdbool.h>

#define RK_QUOTE(text) #text

/* These take a function's name in a driver's header, which may be a macro for a later version. */
#define RK_SYMBOL_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define RK_FIND_SYMBOL(table, library, name)                                                       \
    (((table).name = (__typeof__(name) *)dlsym(library, RK_QUOTE(name))) != NULL)

#endif
