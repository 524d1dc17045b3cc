"""Values and functions that several algorithms use. None is a base class."""
