"""Tables that spill to disk, so that a million rows take no more memory than a thousand."""

import sqlite3


class ScratchDatabase(sqlite3.Connection):
    """Lasts as long as its owner or a cursor does. Threads that share one need a lock."""

    def __init__(self, schema: str) -> None:
        super().__init__("", check_same_thread=False)
        self.execute(schema)

    def __del__(self) -> None:
        self.close()
