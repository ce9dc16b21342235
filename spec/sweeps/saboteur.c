/* A Lua interpreter whose scripts can make the test kit's writes and allocations fail. It stands between the
 * module and its libraries, so the runtime is the one that ships, with no hook in it.
 *   saboteur SCRIPT [ARGUMENTS] */
#include <dlfcn.h>
#include <lauxlib.h>
#include <lualib.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

enum kind { KIND_WRITE, KIND_ALLOCATION };

static _Atomic enum kind armed;
static atomic_long tries, first, last;

static bool fails(enum kind kind) {
    long number = kind == armed ? ++tries : -1;
    return number >= first && number <= last;
}

static int (*plain_open)(sqlite3_vfs *, const char *, sqlite3_file *, int, int *);
/* Databases have one set of methods, and their logs another. */
static struct methods {
    const sqlite3_io_methods *plain;
    sqlite3_io_methods failing;
} methods[2];

/* As on a full disk, a part of it gets there. */
static int failing_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    bool failing = fails(KIND_WRITE);
    int rc = methods[0].plain->xWrite(file, data, failing ? size / 2 : size, offset);
    return failing ? SQLITE_FULL : rc;
}

static int failing_truncate(sqlite3_file *file, sqlite3_int64 size) {
    return fails(KIND_WRITE) ? SQLITE_IOERR_TRUNCATE : methods[0].plain->xTruncate(file, size);
}

/* No power is cut here, so a sweep need not wait for the disk. */
static int failing_sync(sqlite3_file *file, int flags) {
    (void)file, (void)flags;
    return fails(KIND_WRITE) ? SQLITE_IOERR_FSYNC : SQLITE_OK;
}

static int failing_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out_flags) {
    int rc = plain_open(vfs, name, file, flags, out_flags);
    if (rc != SQLITE_OK) return rc;
    struct methods *own = &methods[!(flags & SQLITE_OPEN_MAIN_DB)];
    if (!own->plain) {
        *own = (struct methods){file->pMethods, *file->pMethods};
        own->failing.xWrite = failing_write;
        own->failing.xTruncate = failing_truncate;
        own->failing.xSync = failing_sync;
    }
    file->pMethods = &own->failing;
    return SQLITE_OK;
}

static _Atomic(lua_Alloc) plain_allocate;
static _Thread_local int resumes; /* Above zero while a script runs. */

/* It asks the runtime's allocator for more than there is, so that the refusal is the runtime's own. */
static void *failing_allocate(void *context, void *block, size_t old_size, size_t size) {
    bool grows = size > (block ? old_size : 0);
    return plain_allocate(context, block, old_size,
                          grows && resumes && fails(KIND_ALLOCATION) ? (size_t)1 << 60 : size);
}

lua_State *lua_newstate(lua_Alloc allocate, void *context) {
    __typeof__(lua_newstate) *plain = dlsym(RTLD_NEXT, "lua_newstate");
    if (!context) return plain(allocate, context); /* This interpreter's own. */
    plain_allocate = allocate;
    return plain(failing_allocate, context);
}

int lua_resume(lua_State *L, lua_State *from, int arguments, int *results) {
    __typeof__(lua_resume) *plain = dlsym(RTLD_NEXT, "lua_resume");
    resumes++;
    int status = plain(L, from, arguments, results);
    resumes--;
    return status;
}

/* sabotage(kind, first, last) counts afresh, and fails those tries. It gives the count so far. */
static int sabotage(lua_State *L) {
    armed = luaL_checkoption(L, 1, NULL, (const char *const[]){"write", "allocation", NULL});
    first = luaL_optinteger(L, 2, 0);
    last = luaL_optinteger(L, 3, 0);
    lua_pushinteger(L, atomic_exchange(&tries, 0));
    return 1;
}

int main(int count, char **words) {
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    plain_open = vfs->xOpen;
    vfs->xOpen = failing_open;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "sabotage", sabotage);
    int status = luaL_loadfile(L, words[1]);
    for (int i = 2; status == LUA_OK && i < count; i++) lua_pushstring(L, words[i]);
    if (status == LUA_OK) status = lua_pcall(L, count - 2, 0, 0);
    if (status != LUA_OK) fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
    lua_close(L);
    return status != LUA_OK;
}
