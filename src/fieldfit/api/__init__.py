"""The public classes. They check nothing and compute nothing themselves."""
