"""Webhooks: out to the operator's addresses, and in from tracking providers."""
