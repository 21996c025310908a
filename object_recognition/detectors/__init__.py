"""Finding single objects, instances of classes and grids in one frame."""
