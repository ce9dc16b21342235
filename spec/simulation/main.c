/* simulate FIRST_SEED COUNT [--trace] [--plant=BUG], in the project's root; see scripts/simulate.
 * Each seed runs in a process of its own, which starts from the same memory. */
#include <inttypes.h>
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "controls.h"
#include "scheduler.h"
#include "trace.h"

enum { MOST_CPU_SECONDS = 60, MOST_FAILURES = 10 };

static lua_State *L;
static const char *plant;

/* On a fiber, as Lua's hashes depend on the address of the stack. */
static void *prepare(void *unused) {
    L = luaL_newstate();
    luaL_openlibs(L);
    controls_open(L);
    if (luaL_loadfile(L, "spec/simulation/play.lua")) sim_fail("%s", lua_tostring(L, -1));
    controls_call(L, 0, 1);
    lua_gc(L, LUA_GCCOLLECT);
    return unused;
}

static void *play(void *seed) {
    lua_pushinteger(L, *(lua_Integer *)seed);
    lua_pushstring(L, plant);
    controls_call(L, 2, 0);
    trace(NO_BYTES, "all holds; the digest of the run is %016" PRIx64, trace_digest);
    return NULL;
}

static bool passes(lua_Integer seed) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CPU, &(struct rlimit){MOST_CPU_SECONDS, MOST_CPU_SECONDS});
        sim_run((uint64_t)seed, play, &seed);
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) memory_exhausted();
    if (WIFSIGNALED(status)) printf("%s\n", strsignal(WTERMSIG(status)));
    if (status) printf("seed %lld has failed; to see how: scripts/simulate %lld 1 --trace\n", seed, seed);
    return status == 0;
}

int main(int count, char **words) {
    if (count < 3) return 2;
    for (int i = 3; i < count; i++) {
        trace_wanted |= strcmp(words[i], "--trace") == 0;
        if (strncmp(words[i], "--plant=", strlen("--plant=")) == 0) plant = strchr(words[i], '=') + 1;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    sim_run(0, prepare, NULL);
    lua_Integer first = strtoll(words[1], NULL, 10), seeds = strtoll(words[2], NULL, 10), ran = 0, failed = 0;
    for (; ran < seeds && failed < (plant ? 1 : MOST_FAILURES); ran++) failed += !passes(first + ran);
    printf("%lld seeds from %lld: %lld passed, %lld failed\n", ran, first, ran - failed, failed);
    fflush(stdout);
    _exit(failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
