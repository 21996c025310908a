"""Finding single objects, gauges and instances of classes in one frame."""
