import os

import pytest

from rise_fast import RiseError
from rise_fast.inputs.listing import Entry, Listing, sample
from rise_fast.runs.writer import ENTRIES_TO_A_PAGE, Pending


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def names(source):
    return sorted(entry.name for entry in Listing(source))


def test_what_counts_as_a_picture(tmp_path):
    pictures = [
        "a.1.jpg",
        "a.2.jpg",
        "b.JPEG",
        "b.cr2",
        "sub.dir/é è.Png",
        os.fsdecode(b"\xff.webp"),
    ]
    make(tmp_path, *pictures, "._a.jpg", ".git/x.png", "__MACOSX/b.jpg", "notes.txt")
    make(tmp_path, "old run/.rise-fast/lock", "old run/masks/a.png")
    (tmp_path / "sub.dir/loop").symlink_to(tmp_path)
    assert names(tmp_path) == sorted(pictures)


def test_pictures_that_would_share_a_mask_are_named(tmp_path):
    with pytest.raises(RiseError, match=r"a\.jpg and a\.png"):
        Listing(make(tmp_path, "a.jpg", "a.png", "b.png"))


def test_a_list_file_as_windows_saves_it(tmp_path):
    make(tmp_path, "set/x/a.jpg", "set/y/b.jpg")
    text = f'set/x/a.jpg \r\n\r\n"{tmp_path}/set/y/b.jpg"\r\nset/x/a.jpg\r\nset/gone.jpg'
    (tmp_path / "list.txt").write_text(text, "utf-8-sig", newline="")
    assert names(tmp_path / "list.txt") == ["gone.jpg", "x/a.jpg", "y/b.jpg"]


def test_stems_pair_across_suffixes_and_spellings(tmp_path):
    assert Listing(make(tmp_path, "cafe\u0301.PNG")).find("caf\xe9.jpg").name == "cafe\u0301.PNG"


@pytest.mark.parametrize(("name", "words"), [("", "no pictures"), ("absent", "No such file")])
def test_nothing_to_list(tmp_path, name, words):
    with pytest.raises(RiseError, match=words):
        Listing(tmp_path / name)


def test_the_sample_is_seeded_and_ignores_order(tmp_path):
    entries = list(Listing(make(tmp_path, *(f"{number}.jpg" for number in range(50)))))
    assert sample(entries, 9, 0) == sample(entries[::-1], 9, 0) != sample(entries, 9, 1)


def test_pending_pictures_come_back_whole_and_in_order():
    name = os.fsdecode(b'caf\xe9 "\xc3\xa9"\n')  # not UTF-8
    entries = [Entry(f"{name}{n}", f"/{name}", n, 2**62 + n) for n in range(ENTRIES_TO_A_PAGE + 3)]
    pending = Pending(iter(entries))
    assert len(pending) == len(entries)
    assert list(pending) == list(pending) == entries
