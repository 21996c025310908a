"""What only runs of format 1 need. `Objects.load` alone imports it."""
