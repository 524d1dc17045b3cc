"""The environments that jrl brings along."""
