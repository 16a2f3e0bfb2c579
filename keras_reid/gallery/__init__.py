"""Stored entries, and the engines that search them."""
