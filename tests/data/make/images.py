"""Writes tests/data/images/: small pictures in many forms, and in expected.npz the pixels that Pillow reads."""
import struct
import zlib

import numpy as np
from PIL import Image, ImageCms, ImageOps

FOLDER = "tests/data/images/"
random = np.random.default_rng(1)
noise = random.integers(0, 256, (9, 13, 4), dtype=np.uint8)
colour = Image.fromarray(noise[..., :3].copy())
expected = {}


def record(name):
    expected[name] = np.array(ImageOps.exif_transpose(Image.open(FOLDER + name)).convert("RGB")).transpose(2, 0, 1)


def save(name, image, **options):
    image.save(FOLDER + name, **options)
    record(name)


def oriented(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x10F], exif[0x112] = "a camera", orientation
    return exif


def write_png(name, pixels, interlaced=False, before=(), after=(), size=None):
    """For the RGB forms that Pillow does not write."""
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    parts = [pixels[y::down, x::across] for y, x, down, across in passes] if interlaced else [pixels]
    rows = b"".join(b"\0" + row.tobytes() for part in parts for row in part)
    header = struct.pack(">IIBBBBB", *(size or pixels.shape[1::-1]), 8 * pixels.itemsize, 2, 0, 0, interlaced)
    with open(FOLDER + name, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for kind, data in [(b"IHDR", header), *before, (b"IDAT", zlib.compress(rows)), *after, (b"IEND", b"")]:
            file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))


save("colour.png", colour)
save("grey.png", colour.convert("L"))
save("one_bit.png", colour.convert("1"))
save("palette.png", colour.quantize(16), bits=4)
save("palette_alpha.png", colour.quantize(16), transparency=3)
save("opaque.png", colour.convert("RGBA"))
save("alpha.png", Image.fromarray(noise))
save("grey_alpha.png", Image.fromarray(noise).convert("LA"))
save("turned.png", colour, exif=oriented(6))
save("animated.png", colour, save_all=True, append_images=[ImageOps.invert(colour)])
write_png("interlaced.png", np.array(colour), interlaced=True)
write_png("gamma.png", np.array(colour), before=[(b"gAMA", struct.pack(">I", 100000))])
write_png("turned_late.png", np.array(colour), after=[(b"eXIf", oriented(8).tobytes()[6:])])
for name in "interlaced.png", "gamma.png", "turned_late.png":
    record(name)
write_png("too_large", np.array(colour), size=(2000000, 2000000))

# Pillow reads no more than 8 bits of a colour, so these two are expected to hold what was written.
deep = random.integers(0, 65536, (9, 13, 3), dtype=np.uint16)
write_png("deep.png", deep.astype(">u2"))
Image.fromarray(deep[..., 0].copy()).save(FOLDER + "deep_grey.png")
expected["deep.png"], expected["deep_grey.png"] = deep.transpose(2, 0, 1), np.stack([deep[..., 0]] * 3)

save("colour.jpg", colour)
save("full_chroma.jpg", colour, subsampling=0)
save("grey.jpg", colour.convert("L"))
save("progressive.jpg", colour, progressive=True)
save("cmyk.jpg", Image.frombytes("CMYK", colour.size, noise.tobytes()))
save("profile.jpg", colour, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
save("stereo.jpg", colour, format="MPO", save_all=True, append_images=[ImageOps.invert(colour)])
for orientation in range(1, 9):
    save(f"turned_{orientation}.jpg", colour, exif=oriented(orientation, "<>"[orientation % 2]), optimize=True)
np.savez_compressed(FOLDER + "expected.npz", **expected)
