"""The tracking-event LSTM."""
