"""The formula language: its syntax, its term algebra, and its values on a table."""
