"""What only runs and rollouts of earlier formats need."""
