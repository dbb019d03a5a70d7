/* Decoding PNG and JPEG. Each gives a CPU tensor of bytes, [height, width, bytes of a pixel], or nil and a message. */
#include <png.h>
#include <string.h>
#include <turbojpeg.h>

#include "binding.h"

enum { MOST_PIXELS = 1 << 28 };

typedef struct {
    call *c;
    const char *next;
    size_t left;
    vk_tensor *pixels;
    char fault[240]; /* empty unless the file is at fault */
} decoding;

static void note_damage(decoding *d, const char *reason) {
    snprintf(d->fault, sizeof d->fault, "it is damaged, cut short or of an unusual kind (%s)", reason);
}

static bool make_pixels(decoding *d, int64_t height, int64_t width, int64_t bytes) {
    if (height * width > MOST_PIXELS)
        snprintf(d->fault, sizeof d->fault, "it has %lld x %lld pixels, and the limit is %d in all", (long long)width,
                 (long long)height, MOST_PIXELS);
    else d->pixels = vk_empty(d->c->ctx, &(vk_shape){3, {height, width, bytes}}, VK_UINT8, VK_CPU);
    return d->pixels != NULL;
}

static void take_png_bytes(png_structp png, png_bytep bytes, size_t count) {
    decoding *d = png_get_io_ptr(png);
    if (count > d->left) png_error(png, "the file ends too soon");
    memcpy(bytes, d->next, count);
    d->next += count;
    d->left -= count;
}

static void stop_png(png_structp png, const char *reason) {
    note_damage(png_get_error_ptr(png), reason);
    png_longjmp(png, 1);
}

static void ignore_png_warning(png_structp png, const char *reason) {}

/* libpng's one-call reader would correct for gamma, and so change the numbers. */
static void read_png_rows(decoding *d, png_structp png, png_infop info) {
    png_set_read_fn(png, d, take_png_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_read_info(png, info);
    int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
    int64_t bytes = png_get_bit_depth(png, info) == 16 ? 8 : 4;
    if (!make_pixels(d, height, width, bytes)) return;
    png_set_expand(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int64_t row = 0; row < passes * height; row++)
        png_read_row(png, (png_bytep)vk_data(d->pixels) + row % height * width * bytes, NULL);
    png_read_end(png, NULL);
}

/* Red, green, blue and alpha, each of one byte, or of two with the high one first. */
static void read_png(decoding *d) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, d, stop_png, ignore_png_warning);
    png_infop info = png_create_info_struct(png);
    if (!info) strcpy(d->fault, "libpng could not start");
    else if (!setjmp(png_jmpbuf(png))) read_png_rows(d, png, info);
    png_destroy_read_struct(&png, &info, NULL);
}

/* Red, green and blue, or the four inks as they are stored. Where the decoder only warns, it makes up pixels. */
static void read_jpeg(decoding *d) {
    const unsigned char *bytes = (const unsigned char *)d->next;
    tjhandle decoder = tjInitDecompress();
    int width = 0, height = 0, sampling, colours = TJCS_RGB;
    int failed = tjDecompressHeader3(decoder, bytes, d->left, &width, &height, &sampling, &colours);
    int format = colours == TJCS_CMYK || colours == TJCS_YCCK ? TJPF_CMYK : TJPF_RGB;
    if (!failed && (width < 1 || height < 1)) note_damage(d, "it has no pixels");
    else if (!failed && make_pixels(d, height, width, tjPixelSize[format]))
        failed = tjDecompress2(decoder, bytes, d->left, vk_data(d->pixels), width, 0, height, format,
                               TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS);
    if (failed) note_damage(d, tjGetErrorStr2(decoder));
    tjDestroy(decoder);
}

/* decode_png(bytes) and decode_jpeg(bytes). */
static int decode(call *c) {
    handle *result = push_handle(c);
    decoding d = {c};
    d.next = string_at(c, 1, "bytes", &d.left);
    (c->entry->variant ? read_jpeg : read_png)(&d);
    if (!*d.fault) return adopt(result, d.pixels) ? 1 : FAILED;
    lua_pushnil(c->L);
    lua_pushstring(c->L, d.fault);
    return 2;
}

const entry image_functions[] = {{"internal.decode_png:read_image", 1, .run = decode},
                                 {"internal.decode_jpeg:read_image", 1, .run = decode, .variant = true},
                                 {NULL}};
