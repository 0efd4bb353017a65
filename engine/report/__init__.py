"""Offline pages: general parts (`page`, `tables`, `charts`) and the report that is built from them."""
