"""Numbers as a person reads them."""


def score_text(score: float) -> str:
    """To a tenth, or to three digits where that says more."""
    if 0 < abs(score) < 1 or abs(score) >= 1e15:
        return f"{score:.3g}"
    return f"{score:,.1f}"
