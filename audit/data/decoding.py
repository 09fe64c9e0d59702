"""A file's content as UTF-8, unpacked and within the size limit."""

import codecs
from pathlib import Path

from pandas.io.common import get_handle

from audit.core.errors import InputError

MAX_FILE_BYTES = 2 * 2**30
_BLOCK_BYTES = 2**20
_ENCODING_ADVICE = (
    "Save the file as UTF-8. For a data file, you can instead set encoding (--encoding) to the "
    "one that it has, such as windows-1252 or utf-16."
)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"it is over the limit of {MAX_FILE_BYTES / 2**30:g} GiB, unpacked. Audits and "
            "references read Parquet of any size."
        )


def read_utf8(path: Path, encoding: str | None) -> bytearray:
    """Decode the file strictly as `encoding`, or else UTF-8, and drop any byte order mark."""
    encoding = encoding or "UTF-8"
    # Decoding in blocks saves memory: one emoji makes a whole Python string four times as large.
    decoder = codecs.getincrementaldecoder(encoding)()
    content = bytearray()
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        try:
            while block := opened.handle.read(_BLOCK_BYTES):
                content += decoder.decode(block).encode()
                check_size(len(content))
            content += decoder.decode(b"", final=True).encode()
        except UnicodeDecodeError as error:
            content += error.object[: error.start].decode(encoding, errors="replace").encode()
            raise InputError(
                f"line {_count_lines(content):,} has the byte {error.object[error.start]:#04x}, "
                f"which is not valid {encoding}. {_ENCODING_ADVICE}"
            ) from error
    if content.startswith(codecs.BOM_UTF8):
        del content[: len(codecs.BOM_UTF8)]
    if not content or content.isspace():
        raise InputError("it is empty.")
    if content.count(b"\0", 0, 1000) > min(20, len(content) // 4):
        line_number = _count_lines(content[: content.index(b"\0")])
        raise InputError(
            f"line {line_number:,} has null bytes, so it is not {encoding} text. {_ENCODING_ADVICE}"
        )
    return content


def _count_lines(content: bytearray) -> int:
    """Count the lines of `content`, the unfinished last one included."""
    return (content.count(b"\n") or content.count(b"\r")) + 1
