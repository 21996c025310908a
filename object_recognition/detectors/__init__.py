"""Finding single objects, crowds and grids in one frame."""
