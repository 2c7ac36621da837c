"""Peak memory while 200,000 JPEG files in an archive are decoded to 64 pixels."""

import io
import os
import resource
import tarfile
import tempfile
from pathlib import Path

from PIL import Image

from holdfair.core.settings import Settings
from holdfair.io.reading import read_rows
from holdfair.model.encoding import Encoding

IMAGES = 200_000


def main(folder: Path) -> None:
    os.environ["HOLDFAIR_CACHE"] = str(folder / "cache")
    file = io.BytesIO()
    Image.new("RGB", (64, 72), "teal").save(file, "JPEG")
    names = [f"{row:06}.jpg" for row in range(IMAGES)]
    with tarfile.open(folder / "images.tar", "w") as archive:
        for name in names:
            entry = tarfile.TarInfo(name)
            entry.size = len(file.getvalue())
            archive.addfile(entry, io.BytesIO(file.getvalue()))
    (folder / "rows.csv").write_text("file,kind\n" + "".join(f"{name},a\n" for name in names))

    rows = read_rows(folder / "rows.csv", "train")
    split = Encoding.fit(rows, None, [], Settings()).apply(rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    print(
        f"{len(split):,} images, {len(split) * split.inputs(slice(1)).nbytes / 1e9:.2f} GB: peak "
        f"{peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
