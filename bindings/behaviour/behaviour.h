/* Lua as the language of processes. */
#ifndef STEMMA_BEHAVIOUR_BEHAVIOUR_H
#define STEMMA_BEHAVIOUR_BEHAVIOUR_H

#include "core/behaviour.h"

extern const struct behaviour behaviour_lua;

#endif
