/* Each elementwise op as a function, in place, and as an operator. An entry's variant is the op's number. */
#include <stdio.h>
#include <string.h>

#include "binding.h"

typedef struct {
    const vk_tensor *in[3];
} operands;

/* clamp with one bound is minimum or maximum, and leaky_relu has a usual slope. */
static operands operands_of(call *c, int *op) {
    static const char *const ordinals[] = {"the first operand", "the second operand", "the third operand"};
    static const char *const bounded[] = {"t", "low", "high"};
    bool clamps = vk_op_arity(*op) == 3 && strcmp(vk_op_name(*op), "clamp") == 0;
    const char *const *names = clamps ? bounded : ordinals;
    int places[3] = {1, 2, 3};
    bool no_low = lua_isnil(c->L, 2), no_high = clamps && lua_isnil(c->L, 3);
    if (clamps && no_low != no_high) {
        *op = vk_find_op(no_low ? "minimum" : "maximum");
        places[1] = no_low ? 3 : 2;
    }
    if (no_low && vk_op_arity(*op) == 2 && strcmp(vk_op_name(*op), "leaky_relu") == 0)
        return (operands){{operand_at(c, 1, names[0]), vk_real(c->ctx, 0.01)}};
    operands found = {0};
    for (int i = 0; i < 3 && i < vk_op_arity(*op); i++) found.in[i] = operand_at(c, places[i], names[places[i] - 1]);
    return found;
}

static vk_tensor *make_new(call *c) {
    int op = c->entry->variant;
    operands x = operands_of(c, &op);
    return vk_map(op, x.in[0], x.in[1], x.in[2]);
}

/* On integers PyTorch's & | and ~ work bit by bit, so here they take bool alone. */
static vk_tensor *make_logical(call *c) {
    int op = c->entry->variant;
    operands x = operands_of(c, &op);
    for (int i = 0; i < 2; i++)
        if (x.in[i] && vk_dtype_of(x.in[i]) != VK_BOOL)
            refuse(c, "&, | and ~ need bool operands, got %s", vk_dtype_name(vk_dtype_of(x.in[i])));
    return vk_map(op, x.in[0], x.in[1], NULL);
}

static int refuse_comparison(call *c) {
    refuse(c, "Lua makes one boolean of < and >; use lt, le, gt or ge for a mask, or item() for one value");
}

static int write_to(call *c, int index, const char *name) {
    int op = c->entry->variant;
    const vk_tensor *destination = tensor_at(c, index, name);
    operands x = operands_of(c, &op);
    lua_pushvalue(c->L, index);
    return vk_map_into(destination, op, x.in[0], x.in[1], x.in[2]) ? 1 : FAILED;
}

static int in_place(call *c) { return write_to(c, 1, "t"); }

static int with_options(call *c) {
    int out = OPTIONS(c, c->entry->most_arguments, "out");
    if (!lua_isnil(c->L, out)) return write_to(c, out, "out");
    handle *result = push_handle(c);
    return adopt(result, make_new(c)) ? 1 : FAILED;
}

void add_elementwise_functions(lua_State *L) {
    static const struct {
        const char *metamethod, *op;
        vk_tensor *(*make)(call *c);
    } operators[] = {{"__add", "add", make_new},
                     {"__sub", "sub", make_new},
                     {"__mul", "mul", make_new},
                     {"__div", "div", make_new},
                     {"__idiv", "floor_divide", make_new},
                     {"__mod", "remainder", make_new},
                     {"__pow", "pow", make_new},
                     {"__unm", "neg", make_new},
                     {"__band", "logical_and", make_logical},
                     {"__bor", "logical_or", make_logical},
                     {"__bxor", "logical_xor", make_logical},
                     {"__bnot", "logical_not", make_logical}};
    for (int op = 0; op < vk_op_count(); op++) {
        const char *name = vk_op_name(op);
        if (strcmp(name, "copy") == 0) continue;
        add_function(L, &(entry){name, vk_op_arity(op) + 1, .run = with_options, .variant = op});
        char in_place_name[32];
        snprintf(in_place_name, sizeof in_place_name, "%s_", name);
        if (strcmp(name, "where") != 0)
            add_function(L, &(entry){in_place_name, vk_op_arity(op), .run = in_place, .variant = op});
    }
    add_function(L, &(entry){"__lt", 2, .run = refuse_comparison});
    add_function(L, &(entry){"__le", 2, .run = refuse_comparison});
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        add_function(L,
                     &(entry){operators[i].metamethod, 2, operators[i].make, .variant = vk_find_op(operators[i].op)});
}
