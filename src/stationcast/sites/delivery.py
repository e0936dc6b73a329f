"""Delivery of alerts through Apprise. Addresses hold secrets, so only their hashes are stored."""

from __future__ import annotations

import logging
import re
import sqlite3
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from stationcast.sites.config import Site
from stationcast.sites.database import open_database
from stationcast.utils.errors import InvalidOptionError

_RETRY_DELAYS_SECONDS = (60, 300, 900, 3600)  # the last one repeats
# Other options of Apprise's can name a file on this machine, as a template or a key does.
_WEB_ALLOWED_OPTIONS = {
    "auth", "bcc", "cc", "channel", "click", "format", "from", "method", "mode", "name", "pass",
    "priority", "smtp", "sound", "tags", "to", "token", "topic", "user",
}  # fmt: skip
_LOCAL_SCHEMES = ("dbus", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows", "blink1")


def _create_notifier(address: str) -> Any:
    import apprise

    logging.getLogger("apprise").disabled = True  # its messages quote the address
    return apprise.Apprise.instantiate(address)


def redact_address(address: str) -> str:
    """Return only the scheme of `address`, which is all that a page may show."""
    scheme = re.match(r"[a-z0-9]{1,20}(?=://)", address.lower())
    return f"{scheme[0]}://…" if scheme else "…"


def check_address(address: str) -> None:
    """Raise `InvalidOptionError` if `address` is invalid, or not allowed from a web form."""
    option_names = {
        key.strip().lower() for key in re.findall(r"[?&;]([^=?&;]*)=", unquote(address))
    }
    is_local = address.lower().partition(":")[0].strip() in _LOCAL_SCHEMES
    if is_local or option_names - _WEB_ALLOWED_OPTIONS:
        raise InvalidOptionError(
            "That service or one of its options can be set only in stationcast.toml."
        )
    if _create_notifier(address) is None:
        raise InvalidOptionError(
            "Apprise does not know that address. It looks like ntfy://my-topic."
        )


def hash_address(address: str) -> str:
    return sha256(address.encode()).hexdigest()[:16]


def send_notification(address: str, title: str, body: str) -> bool:
    """Send one message, and return whether that succeeded."""
    import apprise

    notifier = _create_notifier(address)
    if notifier is None:
        return False
    return bool(
        apprise.Apprise(notifier).notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    )


def enqueue_message(
    connection: sqlite3.Connection,
    site: Site,
    title: str,
    body: str,
    now: float,
    expiry_time: float,
) -> None:
    connection.executemany(
        "INSERT INTO messages (made, receiver, title, body, expires, next_try) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        ((now, hash_address(address), title, body, expiry_time, now) for address in site.notify),
    )


def deliver_messages(site_directory: Path, site: Site, now: float) -> int:
    """Send each message that is due, and return the number of failures.

    The next attempt is scheduled before sending, so concurrent runs cannot both send a message.
    """
    addresses_by_hash = {hash_address(address): address for address in site.notify}
    failure_count = 0
    with open_database(site_directory) as connection:
        due_rows = connection.execute(
            "SELECT id, receiver, title, body, tries FROM messages WHERE delivered IS NULL AND "
            "next_try <= :now AND expires > :now",
            {"now": now},
        ).fetchall()
    for message_id, address_hash, title, body, attempt_count in (
        row for row in due_rows if row[1] in addresses_by_hash
    ):
        with open_database(site_directory) as connection:
            claimed_count = connection.execute(
                "UPDATE messages SET tries = tries + 1, next_try = ? WHERE id = ? AND tries = ?",
                (
                    now + _RETRY_DELAYS_SECONDS[min(attempt_count, len(_RETRY_DELAYS_SECONDS) - 1)],
                    message_id,
                    attempt_count,
                ),
            ).rowcount
        if claimed_count and send_notification(addresses_by_hash[address_hash], title, body):
            with open_database(site_directory) as connection:
                connection.execute(
                    "UPDATE messages SET delivered = ? WHERE id = ?", (now, message_id)
                )
        else:
            failure_count += claimed_count
    return failure_count


class Message(NamedTuple):
    """A row of the `messages` table. Times are Unix seconds, and `receiver` is a hash."""

    made: float
    receiver: str
    title: str
    body: str
    expires: float
    delivered: float | None


def list_recent_messages(site_directory: Path, count: int = 10) -> list[Message]:
    with open_database(site_directory) as connection:
        query = f"SELECT {', '.join(Message._fields)} FROM messages ORDER BY id DESC LIMIT ?"
        return [Message(*row) for row in connection.execute(query, (count,))]
