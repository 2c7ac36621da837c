"""CIFAR-100 as Parquet, and FairFace reduced to 32 by 32 grey pixels."""

import io
import json
import tarfile
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.data.cells import read_table
from holdfair.io.datasets import read_cifar


def cifar100(archive):
    """The rows keep the archive's order, which CIFAR-100N's labels follow."""
    parts = {role: read_cifar(archive, role) for role in ("train", "test")}
    labels = pd.concat(part.table for part in parts.values())
    # CIFAR-100 numbers its classes in alphabetical order.
    classes = {level: sorted(set(labels[level])) for level in ("fine_label", "coarse_label")}
    return {f"{role}.parquet": _in_the_hubs_layout(rows, classes) for role, rows in parts.items()}


def _in_the_hubs_layout(rows, classes):
    images = [
        {"bytes": _saved(Image.fromarray(picture.content), "PNG"), "path": f"{picture.row}.png"}
        for picture in rows.pictures.read()
    ]
    columns, features = {"img": images}, {"img": {"_type": "Image"}}
    for level, names in classes.items():
        columns[level] = pd.Index(names).get_indexer(rows.table[level])
        features[level] = {"names": names, "_type": "ClassLabel"}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), file := io.BytesIO())
    return file.getvalue()


def fairface32(images, *tables):
    packed = io.BytesIO()
    with zipfile.ZipFile(images) as large, tarfile.open(fileobj=packed, mode="w:gz") as small:
        for name in pd.concat(read_table(table)["file"] for table in tables):
            face = Image.open(io.BytesIO(large.read(name)), formats=["JPEG"])
            content = _saved(face.convert("L").resize((32, 32)), "JPEG")
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            small.addfile(entry, io.BytesIO(content))
    return {"images.tar.gz": packed.getvalue(), **{file.name: file.read_bytes() for file in tables}}


def _saved(image, kind):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()
