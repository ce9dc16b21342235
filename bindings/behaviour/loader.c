/* A process is what its file makes of it when loaded alone, with only what that requires. A deploy loads
 * each file so, and a worker later does the same from the texts that this read. */
#include "behaviour/loader_parts.h"

#include "base/pack.h"
#include "base/tree.h"
#include "behaviour/freeze.h"
#include "behaviour/value_parts.h"

/* A version that passed its deploy must load on a slower or busier machine too. */
enum { RELOAD_SLACK = 8 };

struct job {
    const struct files *files;
    const char *file;
    struct buffer text;
};

static void push_load(lua_State *L, struct job *job) {
    struct load *loading = lua_newuserdatauv(L, sizeof *loading, LOAD_PARTS);
    *loading = (struct load){job->files, &job->text};
    int load = lua_gettop(L);
    for (int part = LOAD_GLOBALS + 1; part <= LOAD_PARTS; part++) {
        lua_newtable(L);
        lua_setiuservalue(L, load, part);
    }
    sandbox_push_globals(L);
    lua_pushvalue(L, load);
    lua_pushcclosure(L, loader_require, 1);
    lua_setfield(L, -2, "require");
    lua_setiuservalue(L, load, LOAD_GLOBALS);
    int modules = load_push(L, load, LOAD_MODULES);
    sandbox_push_stemma(L);
    lua_pushvalue(L, load);
    lua_pushcclosure(L, loader_define_process, 1);
    lua_setfield(L, -2, "process");
    lua_setfield(L, modules, "stemma");
    lua_settop(L, load);
}

/* Appends the values of the table on top, which it takes, and which itself stays plain. */
static void add_roots(lua_State *L, int roots) {
    for (lua_pushnil(L); lua_next(L, -2);) lua_rawseti(L, roots, (lua_Integer)lua_rawlen(L, roots) + 1);
    lua_pop(L, 1);
}

static void freeze_load(lua_State *L, int load) {
    static const char *const backings[] = {"fields", "on", "query", "when"};
    lua_newtable(L);
    int roots = lua_gettop(L);
    load_push(L, load, LOAD_GLOBALS);
    lua_rawseti(L, roots, 1);
    load_push(L, load, LOAD_MODULES);
    add_roots(L, roots);
    int processes = load_push(L, load, LOAD_PROCESSES);
    for (lua_pushnil(L); lua_next(L, processes); lua_pop(L, 1)) {
        for (size_t i = 0; i < COUNT_OF(backings); i++) {
            lua_getfield(L, -1, backings[i]);
            add_roots(L, roots);
        }
    }
    freeze_all(L, roots);
    lua_settop(L, roots - 1);
}

static int run_job(lua_State *L) {
    struct job *job = lua_touserdata(L, 1);
    luaL_checkstack(L, 32, NULL);
    push_load(L, job);
    loader_run_entry(L, 2, job->file);
    ((struct load *)lua_touserdata(L, 2))->files = NULL;
    freeze_load(L, 2);
    return 1;
}

static int explain_verdict(struct machine *machine, enum verdict verdict, const char *file,
                           struct error *error) {
    const struct limits *limits = &machine->values.limits;
    const char *where = guard_where(machine->guard);
    if (verdict == VERDICT_TIME) {
        error_set(error, STEMMA_BAD_SCRIPT, "%sloading went past the limit of a step, %lld ms of CPU time",
                  where, (long long)limits->step_ms);
    } else {
        error_set(error, STEMMA_BAD_SCRIPT, "%sloading went past the limit of a step, %zu bytes of memory",
                  where, limits->step_bytes);
    }
    return where[0] ? STEMMA_BAD_SCRIPT : error_prefix(error, "%s", file);
}

/* On success, pushes the load on machine->L. */
static int load_alone(struct machine *machine, const struct files *files, const char *file, unsigned slack,
                      struct error *error) {
    struct job job = {.files = files, .file = file};
    struct step *step = machine->step;
    lua_State *L = machine->L, *outer_root = machine->root, *root = lua_newthread(L);
    machine->step = NULL;
    machine->root = root;
    lua_pushcfunction(root, run_job);
    lua_pushlightuserdata(root, &job);
    guard_begin(machine->guard, root, slack);
    int status = lua_pcall(root, 1, 1, 0), rc = 0;
    enum verdict verdict = guard_end(machine->guard);
    machine->step = step;
    machine->root = outer_root;
    buffer_free(&job.text);
    if (verdict) {
        rc = explain_verdict(machine, verdict, file, error);
    } else if (status != LUA_OK) {
        const char *message = lua_tostring(root, -1);
        rc = error_set(error, STEMMA_BAD_SCRIPT, "%s", message ? message : file);
    } else {
        lua_xmove(root, L, 1);
    }
    lua_remove(L, rc ? -1 : -2);
    return rc;
}

static struct bytes push_text(lua_State *L, int table, const char *name) {
    struct bytes text;
    lua_getfield(L, table, name);
    text.data = lua_tolstring(L, -1, &text.size);
    return text;
}

static void push_source(struct machine *machine, int load, const char *file) {
    lua_State *L = machine->L;
    struct buffer *out = &machine->scratch;
    int texts = load_push(L, load, LOAD_TEXTS);
    lua_Integer count = sandbox_push_keys(L, texts);
    buffer_recycle(out);
    pack_map(out, 2);
    pack_text(out, "entry");
    pack_text(out, file);
    pack_text(out, "files");
    pack_map(out, (size_t)count);
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 2)) {
        lua_rawgeti(L, texts + 1, i);
        const char *name = lua_tostring(L, -1);
        pack_text(out, name);
        pack_string(out, push_text(L, texts, name));
    }
    lua_settop(L, texts - 1);
    lua_pushlstring(L, out->data, out->size);
}

/* Globals are read-only once the load is over, so one that is nil then will always be. Pushes a packed list.
 */
static void push_warnings(struct machine *machine, int load) {
    lua_State *L = machine->L;
    struct buffer *out = &machine->scratch;
    int globals = load_push(L, load, LOAD_GLOBALS), uses = load_push(L, load, LOAD_USES);
    int files = uses + 1, names = files + 3;
    lua_Integer file_count = sandbox_push_keys(L, uses);
    buffer_recycle(out);
    size_t mark = pack_open(out), count = 0;
    for (lua_Integer i = 1; i <= file_count; i++, lua_settop(L, files)) {
        lua_rawgeti(L, files, i);
        const char *file = lua_tostring(L, -1);
        lua_getfield(L, uses, file);
        for (lua_Integer j = 1, last = sandbox_push_keys(L, names - 1); j <= last;
             j++, lua_settop(L, names)) {
            lua_rawgeti(L, names, j);
            const char *name = lua_tostring(L, -1);
            lua_pushvalue(L, globals);
            value_unwrap(L, &machine->values);
            lua_pushstring(L, name);
            if (lua_rawget(L, -2) != LUA_TNIL) continue;
            lua_getfield(L, names - 1, name);
            pack_text(out, lua_pushfstring(L, "%s:%I: the global '%s' is always nil", file,
                                           lua_tointeger(L, -1), name));
            count++;
        }
    }
    pack_close_array(out, mark, count);
    lua_settop(L, globals - 1);
    lua_pushlstring(L, out->data, count ? out->size : 0);
}

/* An examination's places on the stack of its machine. */
enum {
    QUEUE = 1, /* The files to load alone, as a list and as a set. */
    FOUND,     /* A record for each process; it has a `source` if it is from its own file's load. */
    CURRENT,   /* The load. */
};

static void enqueue(lua_State *L, const char *file) {
    if (lua_getfield(L, QUEUE, file) == LUA_TNIL) {
        lua_pushboolean(L, true);
        lua_setfield(L, QUEUE, file);
        lua_pushstring(L, file);
        lua_rawseti(L, QUEUE, (lua_Integer)lua_rawlen(L, QUEUE) + 1);
    }
    lua_pop(L, 1);
}

static int collect_processes(struct machine *machine, const char *file, struct error *error) {
    lua_State *L = machine->L;
    push_source(machine, CURRENT, file);
    push_warnings(machine, CURRENT);
    int warnings = lua_gettop(L), source = warnings - 1, processes = load_push(L, CURRENT, LOAD_PROCESSES);
    lua_Integer count = sandbox_push_keys(L, processes);
    int names = processes + 1, process = names + 2, earlier = names + 3;
    for (lua_Integer i = 1; i <= count; i++, lua_settop(L, names)) {
        lua_rawgeti(L, names, i);
        const char *name = lua_tostring(L, -1);
        lua_getfield(L, processes, name);
        bool is_known = lua_getfield(L, FOUND, name) != LUA_TNIL;
        struct bytes owner = push_text(L, process, "file");
        if (is_known && !bytes_equal(owner, push_text(L, earlier, "file")))
            return error_set(error, STEMMA_BAD_SCRIPT, "%s: the process '%s' is already defined at %s",
                             push_text(L, process, "place").data, name, push_text(L, earlier, "place").data);
        enqueue(L, owner.data);
        if (!strcmp(owner.data, file)) {
            lua_pushvalue(L, source);
            lua_setfield(L, process, "source");
            lua_pushvalue(L, warnings);
            lua_setfield(L, process, "warnings");
        } else if (is_known) {
            continue;
        }
        lua_pushvalue(L, process);
        lua_setfield(L, FOUND, name);
    }
    return 0;
}

/* With no visitor, only checks. */
static int visit_processes(lua_State *L, definition_visitor visit, void *context, struct error *error) {
    lua_Integer count = sandbox_push_keys(L, FOUND);
    int names = lua_gettop(L), process = names + 2;
    for (lua_Integer i = 1; i <= count; i++, lua_settop(L, names)) {
        lua_rawgeti(L, names, i);
        lua_getfield(L, FOUND, lua_tostring(L, -1));
        lua_getfield(L, process, "keep_ms");
        struct definition definition = {.keep_ms = lua_tointeger(L, -1), .traits = loader_traits(L, process)};
        definition.process = push_text(L, process, "name");
        definition.file = push_text(L, process, "file");
        definition.store = push_text(L, process, "store");
        definition.source = push_text(L, process, "source");
        definition.warnings = push_text(L, process, "warnings");
        if (!definition.source.data)
            return error_set(
                error, STEMMA_BAD_SCRIPT, "%s: the process '%s' is not defined when %s is loaded alone",
                push_text(L, process, "place").data, definition.process.data, definition.file.data);
        if (visit) visit(context, &definition);
    }
    return 0;
}

int loader_examine(const struct files *files, const struct limits *limits, definition_visitor visit,
                   void *context, struct error *error) {
    struct machine *machine = machine_open(limits);
    lua_State *L = machine->L;
    luaL_checkstack(L, 32, NULL);
    lua_newtable(L);
    lua_newtable(L);
    for (size_t i = 0; i < files->entry_count; i++) enqueue(L, files->entries[i]);
    int rc = 0;
    for (lua_Integer i = 1; !rc && lua_rawgeti(L, QUEUE, i) != LUA_TNIL; i++, lua_settop(L, FOUND)) {
        const char *file = lua_tostring(L, -1);
        lua_pop(L, 1);
        rc = load_alone(machine, files, file, 1, error);
        if (!rc) rc = collect_processes(machine, file, error);
    }
    if (!rc) rc = visit_processes(L, NULL, NULL, error);
    if (!rc) rc = visit_processes(L, visit, context, error);
    machine_close(machine);
    return rc;
}

static int read_bundled(void *files, const char *name, struct buffer *text, struct error *error) {
    const msgpack_object *file = tree_get(files, name);
    if (!file) return error_set(error, STEMMA_NOT_FOUND, "%s is not part of this version", name);
    buffer_add(text, tree_text(file));
    return 0;
}

int loader_load(struct machine *machine, struct bytes process, struct bytes source, struct error *error) {
    lua_State *L = machine->L;
    struct tree bundle;
    int top = lua_gettop(L), rc = tree_parse(&bundle, source, 2, error);
    if (rc) return error_prefix(error, "the source of %.*s", BYTES_ARGS(process));
    luaL_checkstack(L, 16, NULL);
    struct files files = {.read = read_bundled, .context = (void *)tree_get(&bundle.root, "files")};
    char *entry = bytes_copy(tree_text(tree_get(&bundle.root, "entry")));
    rc = load_alone(machine, &files, entry, RELOAD_SLACK, error);
    if (rc) goto done;
    int processes = load_push(L, top + 1, LOAD_PROCESSES);
    lua_pushlstring(L, process.data, process.size);
    if (lua_rawget(L, processes) == LUA_TNIL) {
        rc = error_set(error, STEMMA_BAD_SCRIPT, "%s does not define %.*s", entry, BYTES_ARGS(process));
        goto done;
    }
    loader_push_program(L, lua_gettop(L));
    lua_replace(L, top + 1);
done:
    lua_settop(L, top + (rc ? 0 : 1));
    free(entry);
    tree_free(&bundle);
    return rc;
}
