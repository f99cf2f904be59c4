"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001", None
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    _by_shipment(
        "shipments",
        *_required(sa.Double, "created_at"),
        *_required(sa.Text, "token", "fields"),
        *_optional(sa.Text, "borrowed"),
    )
    _by_shipment(
        "events", *_keys(sa.BigInteger, "digest"), *_required(sa.Double, "known_at"), *_required(sa.Text, "fields")
    )
    _by_shipment(
        "etas",
        *_optional(sa.BigInteger, "revision"),
        *_required(sa.Text, "state", "status"),
        *_optional(_ID, "courier_id"),
        *_optional(sa.Double, "earliest", "expected", "latest", "promised_at", "chance"),
        *_required(sa.Boolean, "at_risk"),
        *_optional(sa.Double, "scanned_at", "stuck_at", "ended_at", "active_until", "due_at"),
    )
    _by_shipment("holdings", *_keys(_ID, "courier_id"), *_required(sa.Double, "created_at", "until"))
    op.create_table(
        "changes",
        sa.Column("number", serial, primary_key=True),
        *(*_required(_ID, "shipment_id"), *_required(sa.Text, "kind")),
        *_optional(sa.Double, "at", "earliest", "expected", "latest", "chance"),
        *_optional(sa.Text, "lane"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "destinations", *_keys(sa.Text, "name"), *_required(sa.Text, "kinds"), *_required(sa.Double, "seen_s")
    )
    op.create_table(
        "outbox",
        sa.Column("number", serial, primary_key=True),
        *(*_required(sa.Text, "destination", "shipment_id", "content"), *_required(sa.Double, "written_s")),
        *(*_optional(sa.Double, "due_s"), *_required(sa.Integer, "attempts"), *_optional(sa.Text, "error")),
        sqlite_autoincrement=True,
    )
    op.create_index("outbox_due", "outbox", ["destination", "due_s", "number"])
    op.create_index("outbox_shipment", "outbox", ["shipment_id"])
    op.create_table(
        "ticks",
        *(*_keys(sa.Text, "model"), *_keys(sa.Double, "tick")),
        *(*_required(sa.BigInteger, "claim"), *_optional(sa.LargeBinary, "arrays")),
    )
    op.create_table("positions", *_keys(_ID, "courier_id"), *_optional(sa.Double, "at", "lat", "lon", "speed_kmh"))
    op.create_table(
        "emergencies",
        *(*_keys(_ID, "courier_id"), *_keys(sa.Double, "at")),
        *(*_optional(sa.Double, "lat", "lon"), *_optional(sa.Text, "note"), *_optional(sa.Double, "resolved_at")),
    )
    op.create_table(
        "models",
        *(*_keys(sa.Integer, "number"), *_optional(sa.Integer, "shipments", "turn")),
        *(*_optional(sa.Double, "trained_until", "chosen_at"), *_optional(sa.Text, "chosen_by")),
        *_optional(sa.Boolean, "rolled_back"),
        *(*_required(sa.Text, "digest", "model"), *_required(sa.LargeBinary, "bundle")),
    )
    op.create_table(
        "dead_letters",
        *(*_keys(sa.Text, "id"), *_optional(_ID, "shipment_id"), *_required(sa.Double, "failed_s")),
        *(*_required(sa.Text, "reason"), *_required(sa.LargeBinary, "body")),
    )
    op.create_index("dead_letters_shipment", "dead_letters", ["shipment_id"])
    op.create_table("milestones", *_keys(sa.Text, "name"), *_optional(sa.Double, "at"))
    op.create_table("locks", *_keys(sa.BigInteger, "key"))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE locks SET UNLOGGED, SET (vacuum_truncate = false)")

    op.create_index("shipments_token", "shipments", ["token"], unique=True)
    op.create_index("changes_shipment", "changes", ["shipment_id"])
    op.create_index("holdings_courier", "holdings", ["courier_id", "until"])
    for name, table, columns, present in (
        ("etas_due", "etas", ["due_at", "state", "at_risk", "promised_at", "stuck_at", "chance"], "due_at"),
        ("changes_first", "changes", ["latest"], "lane"),
    ):
        condition = sa.text(f"{present} IS NOT NULL")
        op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def _by_shipment(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(name, *_keys(_ID, "shipment_id"), *columns, sqlite_with_rowid=name in ("shipments", "events"))


def _keys(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]
