/* What a run did: a digest of it always, and lines for people if they are wanted. Neither changes the run. */
#ifndef SIMULATION_TRACE_H
#define SIMULATION_TRACE_H

#include "base/buffer.h"

extern bool trace_wanted;
extern uint64_t trace_digest;

void trace_mix(uint64_t number);
/* The line ends with the packed value, if there is one. */
__attribute__((format(printf, 2, 3))) void trace(struct bytes packed, const char *format, ...);
/* Ends the run: something that must hold does not. */
__attribute__((format(printf, 1, 2))) _Noreturn void sim_fail(const char *format, ...);

#endif
