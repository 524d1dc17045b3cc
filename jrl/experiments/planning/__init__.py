"""What a sweep is asked to do, checked before any work starts."""
