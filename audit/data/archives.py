"""Extract the table from a zip archive."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from audit.core.errors import InputError, listing
from audit.data.decoding import check_size

# macOS adds `__MACOSX/._name` and `.DS_Store` to an archive, and Windows adds the other two.
_METADATA_PREFIXES = (".", "__MACOSX", "Thumbs.db", "desktop.ini")


def _is_data_file(member: zipfile.ZipInfo) -> bool:
    parts = PurePosixPath(member.filename).parts
    return not member.is_dir() and not any(part.startswith(_METADATA_PREFIXES) for part in parts)


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """Yield the path of the one data file in a `.zip` archive, or `path` for any other file."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with zipfile.ZipFile(path) as archive, TemporaryDirectory() as temp_directory:
        members = list(filter(_is_data_file, archive.infolist()))
        if len(members) != 1:
            names = listing(member.filename for member in members) or "none"
            raise InputError(
                f"a zip archive must hold one data file, and it holds {len(members)}: {names}. "
                "Extract it, and pass the file to read."
            )
        check_size(members[0].file_size)
        member_path = Path(archive.extract(members[0], temp_directory))
        if not member_path.suffix:  # the archive's name, as in `rows.jsonl.zip`, gives the format
            member_path = member_path.rename(member_path.with_name(path.stem))
        yield member_path
