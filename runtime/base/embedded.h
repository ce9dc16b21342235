/* Files that the build compiles in: EMBEDDED_FILES in CMakeLists.txt. */
#ifndef STEMMA_BASE_EMBEDDED_H
#define STEMMA_BASE_EMBEDDED_H

#include <stddef.h>

struct embedded_file {
    const char *name; /* From the repository's root: "bindings/host/lua/stemma/init.lua". */
    const char *data; /* Terminated, beyond `size`. */
    size_t size;
};

/* Ends with a NULL name. */
extern const struct embedded_file embedded_files[];

#endif
