"""From any method's left-out scores to confidences: propensity, answers and context."""
