/* What the Lua bindings share. Each subject lists its functions as entries; call.c turns those into closures. */
#ifndef VK_BINDING_H
#define VK_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "vlakern.h"

#define TENSOR_TYPE "vlakern.Tensor"
/* The registry's set of folders whose Lua files belong to the library. */
#define LIBRARY_FOLDERS "vlakern.folders"
/* The registry's names of published Lua functions. One named false calls back into users' code. */
#define FUNCTION_NAMES "vlakern.names"

/* One for each lua_State. */
typedef struct {
    vk_context *ctx; /* NULL once the state is closing */
    size_t collect_above[VK_DEVICE_COUNT];
    lua_Integer collections;
    int open_scopes;
    bool noting_uses;   /* see internal.note_uses */
    int new_finalizers; /* userdata made since the collector was last charged for them */
} module_state;

typedef struct member {
    struct member *previous, *next;
} member;

/* A tensor's userdata. Its scope holds it in a list that the collector cannot see, so weakly. */
typedef struct {
    member link;
    const void *scope;
    vk_tensor *tensor;
    const char *freed_by;
} handle;

typedef struct call call;

/* A function has one of two forms. `make` returns its one tensor; `run` pushes its results and returns their count.
 * On NULL or FAILED the runtime's error is raised, after a second try if memory ran out. */
typedef struct {
    const char *name; /* "sum", or "nn.linear" for a member of a table */
    int most_arguments;
    vk_tensor *(*make)(call *c);
    int (*run)(call *c);
    int variant; /* tells apart entries that share a function */
} entry;

enum { FAILED = -1 };
/* A word's place in a text is one integer: its offset times this, plus its length. */
enum { LONGEST_SPAN = 1 << 16 };

/* The stack holds most_arguments values, the absent ones nil. Tensors made during a call and not adopted are freed.
 * Whatever allocates in Lua can run finalizers, which can free arguments: fetch those afterwards. */
struct call {
    lua_State *L;
    module_state *state;
    vk_context *ctx;
    const entry *entry;
    int given;
    vk_scope temporaries;
};

/* ---- call.c ---- */

/* Adds functions to the table on top of the stack, under which lies the module's state. */
void add_function(lua_State *L, const entry *function);
void add_functions(lua_State *L, const entry *functions);
/* Raises at the first line outside the library. The format is lua_pushfstring's. */
_Noreturn void refuse(call *c, const char *format, ...);
/* The start of an error's message: the user's line, and the function called there, or else `op`, which may be NULL. */
void push_blame(lua_State *L, const char *op);
void collect(lua_State *L, module_state *state);

/* ---- arguments.c ---- */

/* A value's type, or the number itself, for messages. */
const char *describe(call *c, int index);
lua_Integer integer_at(call *c, int index, const char *name);
lua_Number number_at(call *c, int index, const char *name);
const char *string_at(call *c, int index, const char *name, size_t *length);
const char *path_at(call *c, int index);
/* false for nil. */
bool flag_at(call *c, int index, const char *name);
/* The position of a string in `choices`, which ends with NULL. */
int choice_at(call *c, int index, const char *name, const char *const *choices);
/* An axis or position, moved from Lua's counting to the runtime's. */
int64_t position_at(call *c, int index, const char *name);
/* A table of sizes, or one size. */
vk_shape shape_at(call *c, int index, const char *name);
/* The same, or else all the arguments from `index` on. */
vk_shape sizes_from(call *c, int index, const char *name);
/* Moves each size of `axes` to the runtime's counting. */
vk_shape as_axes(call *c, vk_shape axes);
vk_dtype dtype_at(call *c, int index, vk_dtype otherwise);
vk_device named_device_at(call *c, int index, vk_device otherwise);
/* The default device for nil. */
vk_device device_at(call *c, int index);
/* Pushes the value of each key, nil where absent, and returns the index of the first. Other keys raise. */
int push_options(call *c, int index, const char *const *keys);
#define OPTIONS(c, index, ...) push_options(c, index, (const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    vk_dtype dtype;
    vk_device device;
} placement;

/* A new tensor's options. */
placement placement_at(call *c, int index, vk_dtype otherwise);
/* All the arguments: a shape, or its sizes one by one, and then those options. */
placement shape_and_placement(call *c, vk_shape *shape);

/* ---- handle.c ---- */

handle *push_handle(call *c);
/* Gives the tensor to the handle; false for NULL. */
bool adopt(handle *h, vk_tensor *t);
void release(handle *h, const char *freed_by);
/* NULL where the value is not a tensor. */
handle *to_handle(call *c, int index);
const vk_tensor *tensor_at(call *c, int index, const char *name);
const vk_tensor *optional_tensor_at(call *c, int index, const char *name);
/* A tensor, or a Lua number or boolean as the runtime's plain number. */
const vk_tensor *operand_at(call *c, int index, const char *name);
void leave_scope(handle *h);

/* Any other resource that a userdata owns. Define one as a static constant. */
typedef struct {
    const char *name; /* of the metatable */
    const char *noun; /* for messages */
    void (*destroy)(void *object);
} object_type;

/* Pushes an empty owner, and returns the place for its resource. It has `free` and can be closed. */
void **push_object(call *c, const object_type *type);
void *object_at(call *c, int index, const char *name, const object_type *type);

/* ---- nn.c ---- */

extern const object_type layer_type;

/* ---- tensor.c ---- */

/* For read_tensor(stream, shape, dtype): pushes a new CPU tensor for the stream to fill. NULL where memory ran out. */
const vk_tensor *push_unread_tensor(call *c);

/* ---- scope.c ---- */

void join_current_scope(call *c, handle *h);

/* ---- Each subject's entries, ending with {NULL} ---- */

extern const entry context_functions[], copy_functions[], gather_functions[], generate_functions[], handle_functions[],
    json_functions[], matmul_functions[], memory_functions[], nn_functions[], reduce_functions[], scope_functions[],
    tensor_functions[], view_functions[], widen_functions[], zip_functions[], graph_functions[], pose_functions[],
    numbers_functions[], files_functions[], png_functions[], repl_functions[], workbench_functions[], sort_functions[],
    process_functions[], locale_functions[], gzip_functions[], lzf_functions[], residues_functions[],
    numbering_functions[], image_functions[], editor_functions[], chain_functions[], points_functions[],
    vision_functions[];
/* These build on the public table, as add_function does. */
void add_elementwise_functions(lua_State *L);
void add_indexing(lua_State *L);
int free_handle_quietly(lua_State *L);

#endif
