"""Writers of formats that no library at hand writes, from their specifications."""

import gzip
import json
import struct

import numpy as np


def write_deltavision(path, array, order="tzc", endian="<"):
    """`array` is tczyx, with voxels of 0.3 x 0.2 x 0.1 µm and frames 2.5 s apart."""
    frames, channels, slices, height, width = array.shape
    planes = frames * channels * slices
    header = bytearray(1024)
    struct.pack_into(f"{endian}4i", header, 0, width, height, planes, 6)
    struct.pack_into(f"{endian}3f", header, 40, 0.1, 0.2, 0.3)
    struct.pack_into(f"{endian}iH", header, 92, 40 * planes, 0xC0A0)
    struct.pack_into(f"{endian}2h", header, 128, 2, 8)
    struct.pack_into(f"{endian}2h", header, 180, frames, ["ctz", "tzc", "tcz"].index(order))
    struct.pack_into(f"{endian}3h", header, 196, channels, 525, 605)
    outer = ["tcz".index(axis) for axis in order]
    records = np.zeros((frames, channels, slices, 10), f"{endian}f4")
    records[..., 3] = 2.5 * np.arange(frames)[:, None, None]
    records[..., 4:7] = 100, 200, 30
    stored = array.astype(f"{endian}u2").transpose(*outer, 3, 4)
    path.write_bytes(header + records.transpose(*outer, 3).tobytes() + stored.tobytes())


def write_mrc(path, array):
    """`array` is zyx float32, with voxels of 5 Å."""
    header = bytearray(1024)
    sides = array.shape[::-1]
    struct.pack_into(
        "<10i6f3i",
        header,
        0,
        *sides,
        2,
        0,
        0,
        0,
        *sides,
        *np.multiply(sides, 5),
        90,
        90,
        90,
        1,
        2,
        3,
    )
    struct.pack_into("<i", header, 88, 1)
    struct.pack_into("<i", header, 108, 20140)
    header[208:216] = b"MAP DD\0\0"
    path.write_bytes(header + array.astype("<f4").tobytes())


def write_nifti(path, array):
    """`array` is zyx uint16, with voxels of 25 µm."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 3, *array.shape[::-1], 1, 1, 1, 1)
    struct.pack_into("<2h", header, 70, 512, 16)
    struct.pack_into("<8f", header, 76, 1, 25, 25, 25, 1, 1, 1, 1)
    struct.pack_into("<f", header, 108, 352)
    header[123], header[344:348] = 3, b"n+1\0"
    data = header + array.astype("<u2").tobytes()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)


def write_nrrd(path, array, encoding="raw", **fields):
    """`array` is uint16. A path that ends in .nhdr gets its pixels beside it."""
    sizes = " ".join(map(str, array.shape[::-1]))
    fields = {
        "type": "unsigned short",
        "sizes": sizes,
        "endian": "little",
        "encoding": encoding,
        **fields,
    }
    data = array.astype("<u2").tobytes()
    data = gzip.compress(data, 1) if encoding == "gzip" else data
    if path.suffix == ".nhdr":
        path.with_suffix(".raw").write_bytes(data)
        fields["data_file"], data = path.with_suffix(".raw").name, b""
    lines = [f"{key.replace('_', ' ')}: {value}\n" for key, value in fields.items()]
    path.write_bytes(f"NRRD0004\ndimension: {array.ndim}\n{''.join(lines)}\n".encode() + data)


def write_n5(folder, array, block, compression="gzip", **attributes):
    """Blocks at the edges are cut, and those of zeros are left out."""
    folder.mkdir(parents=True)
    own = {"dimensions": array.shape[::-1], "blockSize": block[::-1], "dataType": array.dtype.name}
    own["compression"] = {"type": compression}
    (folder / "attributes.json").write_text(json.dumps(own | attributes))
    for at in np.ndindex(*(-(-n // side) for n, side in zip(array.shape, block, strict=True))):
        part = array[
            tuple(slice(n * side, (n + 1) * side) for n, side in zip(at, block, strict=True))
        ]
        if part.any():
            path = folder.joinpath(*map(str, at[::-1]))
            path.parent.mkdir(parents=True, exist_ok=True)
            data = part.astype(part.dtype.newbyteorder(">")).tobytes()
            header = struct.pack(f">2H{array.ndim}I", 0, array.ndim, *part.shape[::-1])
            path.write_bytes(header + (gzip.compress(data, 1) if compression == "gzip" else data))


def write_ndtiff(folder, scenes, planes=None):
    """Each scene is a tczyx array. Only the first `planes` are written. It has no directories."""
    folder.mkdir()
    name, summary = b"a_NDTiffStack.tif", json.dumps({"PixelSize_um": 0.25}).encode()
    data, index = (
        bytearray(b"II*\0" + struct.pack("<6I", 0, 483729, 3, 0, 2355492, len(summary)) + summary),
        b"",
    )
    places = [
        (t, s, c, z) for t, c, z in np.ndindex(scenes[0].shape[:3]) for s in range(len(scenes))
    ]
    for t, s, c, z in places[:planes]:
        axes = json.dumps(
            {"time": t, "channel": ["GFP", "DAPI"][c], "z": z - 1, "position": s}
        ).encode()
        notes = {
            "ElapsedTime-ms": 1500 * t,
            "ZPosition_um_Intended": 2 * z,
            "XPosition_um_Intended": 50 * s,
        }
        pixels, notes = scenes[s][t, c, z].astype("<u2").tobytes(), json.dumps(notes).encode()
        height, width = scenes[s].shape[3:]
        index += struct.pack("<I", len(axes)) + axes + struct.pack("<I", len(name)) + name
        index += struct.pack(
            "<8I", len(data), width, height, 1, 0, len(data) + len(pixels), len(notes), 0
        )
        data += pixels + notes
    (folder / name.decode()).write_bytes(data)
    (folder / "NDTiff.index").write_bytes(index)


def write_bdv(path, tiles, storage):
    """Each tile is a tczyx array, 100 pixels further along x, with voxels of 2 x 0.5 x 0.5 µm."""
    import h5py

    frames, channels = tiles[0].shape[:2]
    setups, places = "", ""
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        for setup, (tile, c) in enumerate(np.ndindex(len(tiles), channels)):
            setups += f"""<ViewSetup><id>{setup}</id>
                <voxelSize><unit>µm</unit><size>0.5 0.5 2</size></voxelSize>
                <attributes><channel>{c}</channel><tile>{tile}</tile></attributes></ViewSetup>"""
            places += f"""<ViewRegistration timepoint="0" setup="{setup}">
                <ViewTransform><affine>1 0 0 {100 * tile} 0 1 0 0 0 0 1 0</affine></ViewTransform>
                <ViewTransform><affine>1 0 0 0 0 1 0 0 0 0 4 0</affine></ViewTransform>
                </ViewRegistration>"""
            for t, level in np.ndindex(frames, 2):
                volume = tiles[tile][t, c, :, :: 1 + level, :: 1 + level]
                if storage == "n5":
                    folder = path.with_suffix(".n5") / f"setup{setup}/timepoint{t}/s{level}"
                    write_n5(folder, volume, (2, 8, 8))
                else:
                    cells = f"t{t:05}/s{setup:02}/{level}/cells"
                    file.create_dataset(
                        cells, data=volume.view("int16"), scaleoffset=0, compression="gzip"
                    )
    store = path.with_suffix(".n5" if storage == "n5" else ".h5").name
    path.write_text(
        f"""<?xml version="1.0"?><SpimData><BasePath>.</BasePath><SequenceDescription>
        <ImageLoader format="bdv.{storage}"><{storage}>{store}</{storage}></ImageLoader>
        <ViewSetups>{setups}<Attributes name="channel"><Channel><id>0</id><name>488</name></Channel>
        <Channel><id>1</id><name>561</name></Channel></Attributes></ViewSetups>
        <Timepoints type="pattern"><integerpattern>0-{frames - 1}</integerpattern></Timepoints>
        </SequenceDescription><ViewRegistrations>{places}</ViewRegistrations></SpimData>""",
        encoding="utf-8",
    )
