"""From the address of a queue to its broker."""

from importlib import import_module

from doorstep.errors import InputError
from doorstep.service.stream.broker import Broker, BrokerError

HOLD_S = 30
_NATS, _SQS = ("nats", "jetstream", "JetStream"), ("sqs", "sqs", "Sqs")
_BY_SCHEME = {"nats": _NATS, "tls": _NATS, "sqs": _SQS, "https": _SQS, "http": _SQS}


def open_broker(address: str, *, hold_s: int = HOLD_S) -> Broker:
    """Streams, consumers and queues that are absent are made. No error repeats the address, which may hold a secret."""
    scheme = address.partition("://")[0]
    if scheme not in _BY_SCHEME:
        raise InputError("--queue takes nats://HOST:PORT, sqs://NAME, or the URL of an SQS queue.")
    extra, module, name = _BY_SCHEME[scheme]
    try:
        kind = getattr(import_module(f"doorstep.service.stream.{module}"), name)
    except ModuleNotFoundError as error:
        raise InputError(f"This queue needs {error.name}. Run: pip install 'doorstep[{extra}]'") from None
    try:
        return kind(address, hold_s)
    except BrokerError as error:
        raise InputError(f"The queue cannot be used. {error}") from None
