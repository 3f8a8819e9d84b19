"""Numbered streams. docs/guide/streams.md is the manual."""
