"""What ways of training are made of."""
