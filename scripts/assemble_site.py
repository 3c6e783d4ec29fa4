"""Assembles the static site. Usage: assemble_site.py BUILD_DIR OUTPUT_DIR

Code and styles go in a directory named by their content hash, so a page cannot load another release's files.
"""

import base64
import hashlib
import json
import shutil
import sys
from pathlib import Path


def assemble_site(build_directory: Path, output_directory: Path) -> None:
    versioned = [*build_directory.iterdir(), *Path("www").glob("*.*")]
    unversioned = [Path("index.html"), *Path("www/root").iterdir()]
    digests = {path: hashlib.sha256(path.read_bytes()).digest() for path in sorted(versioned + unversioned)}
    release = "release-" + hashlib.sha256(b"".join(digests.values())).hexdigest()[:12]
    destinations = {path: f"{release}/{path.name}" for path in versioned} | {path: path.name for path in unversioned}
    templates = ("index.html", "sw.js")
    hashes = {
        destination: "sha256-" + base64.b64encode(digests[path]).decode()
        for path, destination in sorted(destinations.items())
        if destination not in templates
    }

    for old_release in output_directory.glob("release-*"):
        shutil.rmtree(old_release)
    (output_directory / release).mkdir(parents=True)
    for path, destination in destinations.items():
        content = path.read_bytes()
        if destination in templates:
            content = content.replace(b"{{release}}", release.encode())
            content = content.replace(b'"{{hashes}}"', json.dumps(json.dumps(hashes)).encode())
        (output_directory / destination).write_bytes(content)


if __name__ == "__main__":
    assemble_site(Path(sys.argv[1]), Path(sys.argv[2]))
