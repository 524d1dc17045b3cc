"""What algorithms inherit, in one line: the protocol, and the fields of each family."""
