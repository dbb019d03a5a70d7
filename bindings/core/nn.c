/* vk.nn. */
#include "binding.h"

#define DEFAULT_EPS 1e-5

static void destroy_layer(void *layer) { vk_layer_free(layer); }
const object_type layer_type = {"vlakern.Layer", "a layer from nn.layer", destroy_layer};

/* In the order of vk_activation, after VK_ACT_NONE. */
static const char *const activations[] = {"relu", "glu", "gelu", "silu", "swiglu", NULL};

static double eps_at(call *c, int index) { return lua_isnil(c->L, index) ? DEFAULT_EPS : number_at(c, index, "eps"); }

/* One tensor, or a list of up to `most` in which nil and false mean absent. Returns the list's length. */
static int tensors_at(call *c, int index, const char *name, const vk_tensor **tensors, int most) {
    lua_State *L = c->L;
    if (!lua_istable(L, index)) {
        tensors[0] = optional_tensor_at(c, index, name);
        return tensors[0] != NULL;
    }
    int length = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        lua_Integer place = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        if (place < 1 || place > most)
            refuse(c, "%s must be a list of at most %d, got the key %s", name, most, describe(c, -2));
        if (lua_toboolean(L, -1)) tensors[place - 1] = tensor_at(c, -1, name);
        if (place > length) length = (int)place;
    }
    return length;
}

static int layer(call *c) {
    enum { WEIGHT, BIAS, NORM, RMS_NORM, ACT, EPS, DTYPE, DEVICE };
    lua_State *L = c->L;
    void **made = push_object(c, &layer_type);
    int options = OPTIONS(c, 1, "weight", "bias", "norm", "rms_norm", "act", "eps", "dtype", "device");
    vk_layer_spec spec = {.eps = eps_at(c, options + EPS)};
    spec.parts = tensors_at(c, options + WEIGHT, "weight", spec.weight, VK_MAX_LAYER_PARTS);
    for (int part = 0; part == 0 || part < spec.parts; part++)
        if (!spec.weight[part]) refuse(c, "weight must be a tensor or a list of tensors");
    int biases = tensors_at(c, options + BIAS, "bias", spec.bias, spec.parts);
    if (biases && spec.parts > 1 && !lua_istable(L, options + BIAS))
        refuse(c, "bias must be a list like weight, with false where there is none, got a tensor");
    const vk_tensor *norm[2] = {0};
    if (tensors_at(c, options + NORM, "norm", norm, 2) == 0 && !lua_isnil(L, options + NORM))
        refuse(c, "norm must be {gain, shift}, got an empty table");
    const vk_tensor *rms_gain = optional_tensor_at(c, options + RMS_NORM, "rms_norm");
    if (rms_gain && !lua_isnil(L, options + NORM)) refuse(c, "give norm or rms_norm, not both");
    spec.norm_gain = rms_gain ? rms_gain : norm[0];
    spec.norm_shift = norm[1];
    if (!lua_isnil(L, options + ACT))
        spec.activation = (vk_activation)(1 + choice_at(c, options + ACT, "act", activations));
    spec.dtype = dtype_at(c, options + DTYPE, vk_dtype_of(spec.weight[0]));
    spec.device = named_device_at(c, options + DEVICE, vk_device_of(spec.weight[0]));
    *made = (rms_gain ? vk_rms_layer_new : vk_layer_new)(c->ctx, &spec);
    lua_settop(L, 2);
    return *made ? 1 : FAILED;
}

static vk_tensor *whole_result(call *c) {
    enum { SCALE, GATE, RESIDUAL, PLANAR };
    lua_State *L = c->L;
    const vk_tensor *x = tensor_at(c, 1, "x");
    const vk_layer *weights = object_at(c, 2, "layer", &layer_type);
    int options = OPTIONS(c, 3, "scale", "gate", "residual", "planar");
    vk_linear_options with = {.scale = optional_tensor_at(c, options + SCALE, "scale"),
                              .residual = optional_tensor_at(c, options + RESIDUAL, "residual"),
                              .planar = flag_at(c, options + PLANAR, "planar")};
    if (lua_istable(L, options + GATE)) {
        lua_rawgeti(L, options + GATE, 1);
        lua_rawgeti(L, options + GATE, 2);
        with.gate = tensor_at(c, -2, "the gate's x");
        with.gate_layer = object_at(c, -1, "the gate's layer", &layer_type);
    } else with.gate = optional_tensor_at(c, options + GATE, "gate");
    return vk_linear(x, weights, &with);
}

static int linear(call *c) {
    int parts = vk_layer_parts(object_at(c, 2, "layer", &layer_type));
    handle *results[VK_MAX_LAYER_PARTS];
    for (int part = 0; part < parts; part++) results[part] = push_handle(c);
    const vk_tensor *whole = whole_result(c);
    for (int part = 0; part < parts; part++)
        if (!adopt(results[part], vk_layer_part(object_at(c, 2, "layer", &layer_type), whole, part))) return FAILED;
    lua_settop(c->L, c->entry->most_arguments + parts);
    return parts;
}

static vk_tensor *mlp(call *c) {
    const vk_tensor *x = tensor_at(c, 1, "x");
    const vk_layer *up = object_at(c, 2, "up", &layer_type), *down = object_at(c, 3, "down", &layer_type);
    return vk_mlp(x, up, down, optional_tensor_at(c, OPTIONS(c, 4, "residual"), "residual"));
}

static int attention(call *c) {
    enum { BIAS, MASK, GATE, CAUSAL, SCALE, RETURN_WEIGHTS };
    lua_State *L = c->L;
    handle *result = push_handle(c);
    int first = lua_gettop(L), options = OPTIONS(c, 4, "bias", "mask", "gate", "causal", "scale", "return_weights");
    handle *weights = flag_at(c, options + RETURN_WEIGHTS, "return_weights") ? push_handle(c) : NULL;
    int second = lua_gettop(L);
    const vk_tensor *q = tensor_at(c, 1, "q"), *k = tensor_at(c, 2, "k"), *v = tensor_at(c, 3, "v");
    vk_attend_options with = {.bias = optional_tensor_at(c, options + BIAS, "bias"),
                              .mask = optional_tensor_at(c, options + MASK, "mask"),
                              .gate = optional_tensor_at(c, options + GATE, "gate"),
                              .causal = flag_at(c, options + CAUSAL, "causal"),
                              .has_scale = !lua_isnil(L, options + SCALE)};
    if (with.has_scale) with.scale = number_at(c, options + SCALE, "scale");
    vk_tensor *returned = NULL;
    if (!adopt(result, vk_attend(q, k, v, &with, weights ? &returned : NULL))) return FAILED;
    if (weights) {
        adopt(weights, returned);
        lua_copy(L, second, first + 1);
    }
    lua_settop(L, weights ? first + 1 : first);
    return weights ? 2 : 1;
}

static vk_tensor *outer_linear(call *c) {
    const vk_tensor *a = tensor_at(c, 1, "a"), *b = tensor_at(c, 2, "b");
    const vk_layer *weights = object_at(c, 3, "layer", &layer_type);
    int options = OPTIONS(c, 4, "scale", "residual");
    return vk_outer_linear(a, b, weights, optional_tensor_at(c, options, "scale"),
                           optional_tensor_at(c, options + 1, "residual"));
}

static vk_tensor *layer_norm(call *c) {
    const vk_tensor *x = tensor_at(c, 1, "x");
    const vk_tensor *gain = optional_tensor_at(c, 2, "gain"), *shift = optional_tensor_at(c, 3, "shift");
    return vk_layer_norm(x, gain, shift, eps_at(c, OPTIONS(c, 4, "eps")));
}

static vk_tensor *rms_norm(call *c) {
    const vk_tensor *x = tensor_at(c, 1, "x"), *gain = optional_tensor_at(c, 2, "gain");
    return vk_rms_norm(x, gain, eps_at(c, OPTIONS(c, 3, "eps")));
}

static vk_tensor *rotary(call *c) {
    const vk_tensor *x = tensor_at(c, 1, "x"), *angles = tensor_at(c, 2, "angles");
    return vk_rotary(x, angles, flag_at(c, OPTIONS(c, 3, "interleaved"), "interleaved"));
}

static int use_kernels(call *c) {
    static const char *const names[] = {"best", "portable", "plain", NULL};
    lua_pushstring(c->L, names[vk_use_kernels(c->ctx, (vk_kernel_choice)choice_at(c, 1, "the choice", names))]);
    return 1;
}

const entry nn_functions[] = {{"nn.layer", 1, .run = layer},
                              {"nn.linear", 3, .run = linear},
                              {"nn.mlp", 4, mlp},
                              {"nn.attention", 4, .run = attention},
                              {"nn.outer_linear", 4, outer_linear},
                              {"nn.layer_norm", 4, layer_norm},
                              {"nn.rms_norm", 3, rms_norm},
                              {"nn.rotary", 3, rotary},
                              {"use_kernels", 1, .run = use_kernels},
                              {NULL}};
