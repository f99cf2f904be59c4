"""From a reported arrival to the true one."""
