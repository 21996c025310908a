"""Objects that the user supplies: their classes, units and sizes, and their tracker."""
