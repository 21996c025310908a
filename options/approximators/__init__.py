"""Networks and fitted models that belong to no one kind of edge."""
