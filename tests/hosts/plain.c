/* libvlakern with no Lua: relu(x w) on the default device, from the program's own arrays. */
#include <stdio.h>
#include <vlakern.h>

int main(void) {
    float x_values[2][3] = {{1, 2, 3}, {-4, 5, -6}}, w_values[3][2] = {{1, 0}, {0, 1}, {2, -0.5f}}, y_values[2][2];
    vk_context *ctx = vk_context_new();
    vk_device device = VK_CPU;
    if (!ctx || !vk_default_device(ctx, &device)) return 1;

    vk_tensor *x = vk_to(vk_wrap(ctx, x_values, &(vk_shape){2, {2, 3}}, VK_FLOAT32, VK_CPU), VK_FLOAT32, device);
    vk_tensor *w = vk_from_host(ctx, w_values, sizeof w_values, &(vk_shape){2, {3, 2}}, VK_FLOAT32, device);
    int relu = vk_find_op("relu");

    /* A failure passes through the rest of a formula, which is checked once. */
    if (!vk_map(relu, vk_matmul(x, x), NULL, NULL)) printf("refused: %s\n", vk_error(ctx));

    bool done = vk_to_host(vk_map(relu, vk_matmul(x, w), NULL, NULL), y_values);
    if (done)
        printf("%s: %g %g %g %g\n", vk_device_name(device), y_values[0][0], y_values[0][1], y_values[1][0],
               y_values[1][1]);
    else fprintf(stderr, "%s\n", vk_error(ctx));
    vk_context_free(ctx);
    return !done;
}
