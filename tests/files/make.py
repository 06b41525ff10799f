"""Writes this folder's files with the programs that users write theirs with: NumPy, tifffile and Pillow."""

import os

import numpy as np
import tifffile
from PIL import Image

os.chdir(os.path.dirname(os.path.abspath(__file__)))

grid = np.arange(6).reshape(2, 3)
codes = "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8".split()
orders = {"little": "<", "big": ">"}
arrays = {
    f"{code}_{name}_{layout}": grid.astype(sign + code, order=layout)
    for code in codes
    for name, sign in orders.items()
    for layout in "CF"
}
np.savez_compressed("grids.npz", **arrays)
np.savez(
    "odd.npz",
    truth=grid > 2,
    scalar=2.5,
    empty=np.zeros((0, 3)),
    pickled=np.array([{}]),
    complex=np.array([1j]),
    records=np.zeros(2, dtype="f4,f4"),
    text=np.array(["a"]),
)

# Five pages of 2 rows and 3 columns, counting up in the order they are stored.
stack = np.arange(30).reshape(5, 2, 3)
hyper = np.arange(120, dtype="u2").reshape(5, 2, 2, 2, 3)
grey = {"photometric": "minisblack"}
tifffile.imwrite("stack_imagej.tif", stack.astype("u2"), imagej=True, byteorder=">", metadata={"axes": "TYX"})
tifffile.imwrite("stack_one_directory.tif", stack.astype("u2"), imagej=True, byteorder=">", truncate=True)
tifffile.imwrite("stack_truncated.tif", stack.astype("u2"), truncate=True, **grey)
tifffile.imwrite("stack_big.tif", stack.astype("f4"), bigtiff=True, **grey)
tifffile.imwrite("stack_deflate.tif", stack.astype("i4"), compression="zlib", predictor=True, **grey)
tifffile.imwrite("stack_tiled.tif", stack.astype("u1"), tile=(16, 16), compression="zlib", **grey)
tifffile.imwrite("stack_inverted.tif", stack.astype("u2"), photometric="miniswhite", byteorder=">", bigtiff=True)
tifffile.imwrite("stack_palette.tif", stack.astype("u1"), colormap=np.zeros((3, 256), "u2"), photometric="palette")
first, *rest = (Image.fromarray(page) for page in stack.astype("u2"))
first.save("stack_lzw.tif", save_all=True, append_images=rest, compression="tiff_lzw")
tifffile.imwrite("hyper_imagej.tif", hyper, imagej=True, metadata={"axes": "TZCYX"})
tifffile.imwrite("hyper.ome.tif", hyper.transpose(2, 0, 1, 3, 4), metadata={"axes": "CTZYX"}, **grey)
tifffile.imwrite("hyper_shaped.tif", hyper, metadata={"axes": "TZCYX"}, **grey)
