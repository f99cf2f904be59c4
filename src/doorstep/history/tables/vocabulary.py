"""What people call our fields. Each field has patterns over a header's words, best first."""

_ID = r" ?(id|number|no|num|nr|code|ref|reference)"
_ORIGIN = r"(origin|orig|from|ship ?from|sender|shipper|seller|pick ?up|warehouse|source|store)"
_DESTINATION = r"(destination|dest|dst|to|ship ?to|shipping|recipient|receiver|consignee|customer|delivery|drop ?off)"
_SCAN = r"((event|scan|checkpoint|activity)s? |(tracking )?history )?"
_PLACE_PARTS = {
    "lat": r"(lat|latitude)",
    "lon": r"(lon|lng|long|longitude)",
    "postcode": r"(zip ?(code)?|post(al)? ?code|postal|plz|cep|pin ?code)( prefix)?",
    "country": r"country( ?code| iso[23]?| name)?",
}

SHIPMENT_ID = [
    rf"shipment{_ID}",
    rf"(tracking|track|awb|(air ?)?waybill|parcel|package|consignment|delivery){_ID}|tracking|awb|waybill|barcode",
    "shipment",
]
OTHER_ID = [rf"order{_ID}|order|id", "ref|reference"]
ANY_TABLE = {
    "order_id": [rf"order{_ID}"],
    "carrier": [r"(shipping )?carrier( name| code)?", r"shipping (company|provider)|courier (company|name)"],
    "service": [
        r"(shipping |carrier )?service( level| type| name)?",
        r"(ship|shipping|delivery) (method|mode)( title| name)?",
    ],
    "courier_id": [rf"(courier|driver|rider){_ID}", r"courier|driver|rider"],
    "origin_id": [
        rf"(origin|warehouse|depot|seller|merchant|store|restaurant){_ID}",
        r"warehouse|depot|origin",
        rf"seller|merchant|store|restaurant|{_ORIGIN} city",
    ],
    "destination_area": [rf"{_DESTINATION} (area|zone)", rf"{_DESTINATION} city|destination"],
    **{f"origin_{part}": [rf"{_ORIGIN} ?{names}"] for part, names in _PLACE_PARTS.items()},
    **{f"destination_{part}": [rf"{_DESTINATION} ?{names}|{names} shipping"] for part, names in _PLACE_PARTS.items()},
    "weight_kg": [r"((total|shipment|parcel|package|gross) )?weight", r"(item|product) weight"],
    "volume_l": [r"((total|shipment|parcel|package) )?volume", r"(item|product) volume"],
    "status": [
        rf"{_SCAN}status|(event|scan)s? (type|code|name)|event|scan|activity|milestone",
        r"(tracking|shipment|delivery|carrier) status",
        r"status (code|description|text)|(event|scan)s? (description|message)",
        r"order status",
    ],
    "timezone": [rf"{_SCAN}(time ?zone|tz)"],
}
SCAN_TABLE = {
    "location_id": [rf"{_SCAN}(location|facility|hub){_ID}", rf"{_SCAN}(location|facility|hub)( name)?"],
    **{part: [rf"{_SCAN}(location )?{names}"] for part, names in _PLACE_PARTS.items()},
    "city": [rf"{_SCAN}(location )?(city|town)"],
    "reason": [rf"{_SCAN}(exception |failure )?reason( code)?"],
    "stop_number": [r"stop( number| no| sequence)?"],
}
# Beside a shipment, a place with no other description is where it is going.
SHIPMENT_TABLE = {f"destination_{part}": [names] for part, names in _PLACE_PARTS.items()}

# Times are matched without these words, so `order_purchase_timestamp` is `purchase` and a bare `Date` is empty.
TIME_WORDS = frozenset("at on of date time datetime timestamp ts dt utc gmt local actual epoch unix ms".split())  # noqa: SIM905
SCAN_TIME = [rf"{_SCAN}occurred|(event|scan|checkpoint|activity)s?|scanned|status|(tracking )?history", "", "updated"]
ANY_TIMES = {
    "created_at": [
        r"order|((order|shipment) )?(created?|creation|purchased?|placed|ordered|booked)",
        r"label( created| printed)?",
    ],
    "promised_at": [
        r"(order )?(promised?( delivery| by)?|deliver by|due|sla)",
        r"(order )?((estimated|expected|est|planned|scheduled) (delivery|arrival)|delivery estimate|eta|edd)",
    ],
}
SCAN_TIMES = {"received_at": [rf"{_SCAN}(received|ingested)"]}
MILESTONES = {
    "delivered": [r"(order )?(delivered|delivery|delivered (to )?customer|pod|drop ?off|dropped off)"],
    "confirmed": [r"(order )?(approved|confirmed)", r"(order )?paid"],
    "assigned": [r"((courier|driver|rider) )?assigned"],
    "arrived_at_pickup": [r"arriv(ed|al) pick ?up"],
    "picked_up": [
        r"(order )?(picked up|pick ?up|delivered (to )?carrier)",
        r"(order )?(shipped|ship|shipping|shipment|dispatch(ed)?|despatch(ed)?|fulfilled)",
        r"accept(ed)?",
    ],
    "out_for_delivery": [r"out for delivery"],
    "attempt_failed": [r"(first )?(failed attempt|attempt failed)"],
    "ready_for_collection": [r"ready for collection"],
    "returned": [r"(order )?returned( to sender)?"],
    "cancelled": [r"(order )?cancell?(ed|ation)"],
    "lost": [r"lost"],
}
