/* Writing PNG images. */
#include <png.h>

#include "binding.h"

/* encode_png(pixels, width, palette): each pixel is one byte, the position of its red, green and blue in the palette.
 */
static int encode_png(call *c) {
    size_t pixel_count, palette_size;
    const char *pixels = string_at(c, 1, "pixels", &pixel_count);
    lua_Integer width = integer_at(c, 2, "width");
    const char *palette = string_at(c, 3, "palette", &palette_size);
    if (width < 1 || pixel_count % (size_t)width || pixel_count > INT32_MAX || palette_size != 3 * 256)
        refuse(c, "needs whole rows of pixels, fewer than 2^31 in all, and 256 colours");
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)width,
                       .height = (png_uint_32)(pixel_count / (size_t)width),
                       .format = PNG_FORMAT_RGB_COLORMAP,
                       .colormap_entries = 256};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    luaL_Buffer encoded;
    char *memory = luaL_buffinitsize(c->L, &encoded, size);
    if (!png_image_write_to_memory(&image, memory, &size, 0, pixels, 0, palette)) refuse(c, "%s", image.message);
    luaL_pushresultsize(&encoded, size);
    return 1;
}

const entry png_functions[] = {{"internal.encode_png", 3, .run = encode_png}, {NULL}};
