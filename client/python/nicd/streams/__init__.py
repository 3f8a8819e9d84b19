"""Numbered streams. docs/streams.md is the manual."""
