/* The global `sim`, by which play.lua runs nodes, clients and faults. Durations are in seconds. */
#ifndef SIMULATION_CONTROLS_H
#define SIMULATION_CONTROLS_H

#include <lua.h>

void controls_open(lua_State *L);
/* Calls the function below its arguments. If that raises, the run has failed. */
void controls_call(lua_State *L, int arguments, int results);

#endif
