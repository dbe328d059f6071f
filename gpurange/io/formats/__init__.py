"""One module a format. Each has `scans(path, options)`, which yields what the file holds as `Raw` records.

In every format, three channels are one depth image if they are equal, or if two of them are constant. Any other three
are x, y and z. A header that promises more than an uncompressed file holds is refused. So is an NPZ, MAT, X3P or 3MF
file that would unpack to over 100 times its size and also to over 1 GiB of numbers or 64 MiB of XML.
"""

FORMATS = {
    ".png": "png",
    ".pgm": "netpbm",
    ".pfm": "netpbm",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".exr": "exr",
    ".npy": "npy",
    ".npz": "npy",
    ".mat": "matlab",
    ".pcd": "pcd",
    ".ply": "ply",
    ".ptx": "ptx",
    ".e57": "e57",
    ".x3p": "x3p",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".bag": "ros",
    ".mcap": "ros",
    ".db3": "ros",
}

SCAN_ENDINGS = tuple(suffix for suffix in FORMATS if suffix != ".txt")  # in a folder, those are cameras and notes


def has_scan_ending(name: str) -> bool:
    """Whether a file of this name is taken for a scan when a folder is searched."""
    return name.lower().endswith(SCAN_ENDINGS) and not name.startswith(".")
