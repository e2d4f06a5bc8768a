"""Files in and out: tables as users save them, and writes that never leave half a file."""
