"""What only the objects of earlier formats need. Only the code that loads objects imports it."""
