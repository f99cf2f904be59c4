"""Carriers' codes and wording, as our statuses."""

import re
import unicodedata
from functools import lru_cache

from doorstep.history.schema import STATUSES

LONGEST_WORDING = 300
# Whole texts: FedEx's scan codes, AfterShip's tags and subtags, and single words that say too little within a sentence.
_EXACT = {
    "created": "oc, new, pending, ordered, placed, open, offen, pre transit, unfulfilled",
    "confirmed": "approved, paid, invoiced, processing, packed",
    "picked_up": "pu, collected, dispatched, despatched, fulfilled, sent, versendet, versandt, in transit 002, pickup",
    "in_transit": "it, transit, in transit 001, in transit 004, in transit 008, in transit 009",
    "arrived_at_hub": "ar, af, in transit 003",
    "departed_hub": "dp, in transit 007",
    "customs_hold": "cd, in transit 006, exception 004",
    "customs_cleared": "cc, in transit 005",
    "out_for_delivery": "od, ofd, delivering, on van",
    "exception": "de, se, failure, failed, error",
    "ready_for_collection": "hl",
    "delivered": "dl, dlv, dlvd, pod, 已签收, 签收",
    "returning": "rs, rts, rto, exception 010",
    "returned": "exception 011",
    "cancelled": "ca, void, voided, exception 020",
    "lost": "exception 013",
    "unknown": "expired, expired 001",
}
_BY_TEXT = {text: status for status, texts in _EXACT.items() for text in texts.split(", ")}
_BY_TEXT |= {status.replace("_", " "): status for status in STATUSES}

_NOT = r"\b(not|no|never|nicht|nao|non|pas|niet|unable|cannot|t|failed|unsuccessful)\b"
_DELIVERED = r"(delivered|zugestellt|entregue|entregad[oa]|livree?|consegnat[oa]|bezorgd)"
_SENDER = r"(sender|shipper|seller|merchant|origin|absender|remetente|remitente)"
_CARRIERS = r"(carrier|courier|partner|post office|postal|usps|ups|fedex|dhl|hub|depot|facility|terminal|airline)"
_TO_COME = r"(wird|sera|sara|verra|wordt|zal|va etre|va a ser|vai ser)"
# "Delivered on the first attempt" and "Entregue no endereço" are deliveries, whatever words follow.
_UNLESS_DELIVERED = rf"^(?!(\w+ ){{0,2}}{_DELIVERED} \w+ \w).*"
_CALLED_OFF = r"(pickup|pick up|collection|hold|appointment|flight|ferry|train|trip|route)"
# Such a parcel goes out again.
_BACK_TO_BASE = rf"return(ing|ed|s)? to (?!(\w+ ){{0,3}}{_SENDER})(\w+ ){{0,3}}({_CARRIERS}|base|station|branch|van)\b"
# The first rule that matches wins, so whatever only mentions a delivery comes before `delivered`.
_RULES = [
    (
        "unknown",
        r"\b(if|unless)\b|return (label|receipt)|cancell?ation request|request.*cancel|proof of delivery request",
    ),
    ("exception", rf"{_CALLED_OFF} (\w+ )?(cancel|fail|attempt|missed)|cancell?ed {_CALLED_OFF}|wrong address"),
    ("exception", r"cancel.*(reschedul|rebook)"),
    ("attempt_failed", rf"(attempt|(not|nobody|no one) (at )?home).*{_BACK_TO_BASE}"),
    ("exception", _BACK_TO_BASE),
    (
        "returning",
        rf"(being|will be) returned|returning|return (to|in) ({_SENDER}|transit|progress)|^return$|unclaimed",
    ),
    ("returned", rf"{_DELIVERED} (back )?(to|at|an|ao|al) (\w+ )?{_SENDER}|\b(rto|rts|return) delivered"),
    ("returned", rf"returned to (\w+ )?{_SENDER}|^(\w+ )?returned$|devolvido|devuelto"),
    ("returning", r"\b(rto|rts)\b|rucksendung|retour"),
    ("cancelled", r"\bcancell?ed|\bvoided|cancelad[oa]|storniert|annule"),
    ("lost", r"\blost\b|disposed|destroyed|extraviad[oa]"),
    ("in_transit", rf"not yet {_DELIVERED}|not {_DELIVERED} yet|\b(to|will|should) be delivered"),
    ("in_transit", rf"\b{_TO_COME} .{{0,60}}\b{_DELIVERED}\b"),
    ("attempt_failed", rf"{_NOT}.{{0,30}}\b({_DELIVERED}|deliver\b)|\bundelivered|\bun delivered"),
    ("attempt_failed", rf"{_UNLESS_DELIVERED}(attempt|notice left|carded|zustellversuch|business closed)"),
    ("attempt_failed", rf"{_UNLESS_DELIVERED}(not|nobody|no one) (at )?home"),
    ("attempt_failed", r"no access to|delivery (fail|unsuccessful)|(failed|missed|unsuccessful) delivery"),
    ("attempt_failed", rf"{_UNLESS_DELIVERED}(recipient|customer|addressee) (not |un)available"),
    ("created", r"label|\binfo(rmation)? (received|sent)|electronic|manifest|pre (shipment|advice)|^pending \d"),
    ("created", r"(order|shipment) (placed|created|received$)|awaiting (the )?(item|pickup|collection|shipment)"),
    ("customs_cleared", r"out of customs|shipment release|released by (the )?government"),
    ("customs_cleared", r"(cleared|released)( \w+)? customs|customs (clearance )?(cleared|released?|complete)"),
    ("customs_hold", r"customs|clearance|\bzoll"),
    ("unknown", rf"{_UNLESS_DELIVERED}{_NOT}(?! signature)|partial"),
    ("in_transit", rf"{_DELIVERED} (to|at) (\w+ ){{0,2}}{_CARRIERS}\b(?! access point)"),
    # USPS means the recipient's agent, and a forwarder its own.
    ("unknown", r"delivered to (\w+ )?agent(?! (for final|left with))"),
    ("out_for_delivery", r"(being|getting) delivered"),
    ("in_transit", r"\b(be|gets?) delivered"),
    ("delivered", rf"\b{_DELIVERED}\b|signed (for|by)|delivery (complete|successful)|proof of delivery"),
    ("delivered", r"left (in|at) (a |the )?(safe place|front door|porch)|left with (a )?neighbou?r"),
    ("delivered", r"(picked up|collected|received) by (\w+ )?(customer|recipient|consignee|addressee|receiver)"),
    ("confirmed", r"ready for (carrier|courier|dispatch|ship)|(order|payment) (confirmed|approved)"),
    (
        "ready_for_collection",
        r"(ready|available|held) (for|to) (recipient |customer )?(pick ?up|collect)|pickup available|abholbereit",
    ),
    ("ready_for_collection", r"arrived at (\w+ )?pick ?up (point|location)"),
    ("out_for_delivery", r"out for delivery|vehicle for delivery|with delivery courier|in zustellung"),
    ("out_for_delivery", r"loaded (on|onto) (\w+ )?(van|delivery vehicle)"),
    ("out_for_delivery", r"saiu para entrega|en reparto|en cours de livraison"),
    ("exception", r"exception|delay|damage|refused|undeliverable|missort|misrout|address (issue|correction)|\bheld\b"),
    ("arrived_at_pickup", r"arrived? at (\w+ )?(pick ?up|restaurant|store|merchant)"),
    ("assigned", r"\bassigned\b"),
    ("picked_up", r"picked up|\baccepted\b|acceptance|\bshipped\b|collected (from|by)|handed (over )?to|origin scan"),
    ("picked_up", r"we have your package|in possession of"),
    ("departed_hub", r"\bdepart|\bleft (\w+ ){0,3}(facility|hub|depot|cent(er|re))"),
    ("arrived_at_hub", r"\barriv(ed|al)\b|received at|\bat (\w+ ){0,3}(facility|hub|depot)|\bsort(ed|ing)\b"),
    ("in_transit", r"transit|on (the|its) way|en route|unterwegs|forwarded|transferred|processed|package processing"),
]


def words_of(text: str) -> str:
    """`OutForDelivery`, `OUT_FOR_DELIVERY` and `Out for delivery.` are all `out for delivery`."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower()))


@lru_cache(maxsize=4096)
def status_of(wording: str) -> str:
    """Our status for a carrier's code or sentence; `unknown` if no rule knows it."""
    words = words_of(wording[:LONGEST_WORDING])
    return _BY_TEXT.get(words) or next((status for status, rule in _RULES if re.search(rule, words)), "unknown")


def key_of(wording: str) -> str:
    """What a user's own wording is looked up by."""
    return words_of(wording[:LONGEST_WORDING]) or wording.strip()
