#include "base/memory.h"

#include <stdio.h>
#include <unistd.h>

void memory_exhausted(void) {
    fputs("stemma: out of memory\n", stderr);
    _exit(1);
}
